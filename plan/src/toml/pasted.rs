//! Undoes what a web page, a chat or a word processor does to a plan that is pasted through it.
//! Every line keeps its number.

/// Markdown puts a block of code between two lines that start with one of these.
const FENCES: [&str; 2] = ["```", "~~~"];

/// Returns the text with its Markdown fences left empty. So is the text around them, unless some of
/// that could be part of the plan.
pub(super) fn without_fences(text: &str) -> String {
    let mut is_inside = false;
    let mut lines = Vec::new();
    for line in text.split('\n') {
        let start = line.trim_start();
        let is_fence = FENCES.iter().any(|fence| start.starts_with(fence));
        is_inside ^= is_fence;
        lines.push((if is_fence { "" } else { line }, is_inside));
    }

    let has_fence = lines.iter().any(|&(_, is_inside)| is_inside);
    let mut outside = lines.iter().filter(|&&(_, is_inside)| !is_inside);
    let is_amid_prose = has_fence && !outside.any(|(line, _)| line.contains(['=', '[']));
    let kept: Vec<&str> = lines
        .into_iter()
        .map(|(line, is_inside)| {
            if is_amid_prose && !is_inside {
                ""
            } else {
                line
            }
        })
        .collect();
    kept.join("\n")
}

/// Returns the text with a keyboard's spaces and quotes in place of a typesetter's.
pub(super) fn as_typed(text: &str) -> String {
    text.chars().filter_map(typed_form).collect()
}

fn typed_form(character: char) -> Option<char> {
    match character {
        '\u{201c}' | '\u{201d}' | '\u{201e}' => Some('"'),
        '\u{2018}' | '\u{2019}' => Some('\''),
        // These take no room on a screen.
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        _ if character.is_whitespace() && !character.is_ascii() => Some(' '),
        _ => Some(character),
    }
}
