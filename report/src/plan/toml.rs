//! A plan as commented TOML.

use crate::printable;
use memprof_plan::{PLAN_VERSION, PlanAction, PlanRule, RuleSubject};

const GUIDE: &str = "\
# Try it:      memprof run --plan FILE -- ./app
# Time it:     memprof compare --plan FILE -- ./app
# Actions:     bind, prefer, local, interleave, weighted-interleave, split, in-turn
# A site lists calls, innermost first. Drop an offset to match every allocation below that function.
";

fn comment(text: &str) -> String {
    let options = textwrap::Options::new(100)
        .initial_indent("# ")
        .subsequent_indent("# ");
    textwrap::fill(
        &printable(text),
        options.word_splitter(textwrap::WordSplitter::NoHyphenation),
    ) + "\n"
}

/// JSON's strings are TOML's too, but for one character that only TOML escapes.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace('\x7f', "\\u007f")
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!(
        "[{}]",
        items
            .into_iter()
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join(", ")
    )
}

fn size(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() / 10).min(3);
    format!(
        "\"{}{}\"",
        bytes >> (10 * power),
        ["", "KiB", "MiB", "GiB"][power as usize]
    )
}

fn table(rule: &PlanRule) -> String {
    let mut keys: Vec<(&str, String)> = rule
        .program
        .iter()
        .map(|program| ("program", quoted(program)))
        .collect();
    match &rule.subject {
        RuleSubject::Sites { sites, min_size } => keys.extend([
            ("sites", list(sites.iter().map(|site| quoted(site)))),
            ("min_size", size(*min_size)),
        ]),
        RuleSubject::Variable(symbol) => keys.push(("variable", quoted(symbol))),
        RuleSubject::Threads(threads) => keys.push(("threads", list(threads))),
    }
    keys.extend((rule.action != PlanAction::Pin).then(|| ("action", quoted(rule.action.name()))));
    keys.extend((!rule.nodes.is_empty()).then(|| ("nodes", list(&rule.nodes))));
    keys.extend((!rule.weights.is_empty()).then(|| ("weights", list(&rule.weights))));
    let name = if rule.action == PlanAction::Pin {
        "pin"
    } else {
        "place"
    };
    keys.iter()
        .fold(format!("[[{name}]]\n"), |text, (key, value)| {
            format!("{text}{key} = {value}\n")
        })
}

pub fn write(command: &str, remarks: &[String], rules: &[(String, PlanRule)]) -> String {
    let mut text = comment(&format!("A placement plan for: {command}")) + GUIDE;
    remarks
        .iter()
        .for_each(|remark| text += &format!("#\n{}", comment(remark)));
    text += &format!("\nversion = {PLAN_VERSION}\n");
    rules
        .iter()
        .for_each(|(reason, rule)| text += &format!("\n{}{}", comment(reason), table(rule)));
    text
}
