//! Undoes what a web page, a chat or a word processor does to a plan that is pasted through it.
//! Every line keeps its number.

/// Markdown puts a block of code between two lines that start with one of these.
const FENCES: [&str; 2] = ["```", "~~~"];

/// Returns the text with each line of a Markdown fence left empty.
pub(super) fn without_fences(text: &str) -> String {
    let is_fence = |line: &str| {
        let line = line.trim_start();
        FENCES.iter().any(|fence| line.starts_with(fence))
    };
    let lines = text.split('\n');
    let kept: Vec<&str> = lines
        .map(|line| if is_fence(line) { "" } else { line })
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
