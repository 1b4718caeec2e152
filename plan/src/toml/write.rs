//! Writes a plan as TOML, with comments that say how to use it and why each rule is there.

use crate::PLAN_VERSION;
use crate::rule::{
    CheckedPlan, MappedKind, PlanAction, PlanRule, RuleSubject, RunningPart, RunningProcess,
};
use std::ops::Range;

const COMMENT_COLUMNS: usize = 100;

const GUIDE: &str = "\
# Try it:      memprof run --plan FILE -- ./app
# Time it:     memprof compare --plan FILE -- ./app
# No restart:  memprof apply --plan FILE -p PID
# Actions:     bind, prefer, local, interleave, weighted-interleave, split, in-turn;
#              huge-pages, small-pages; retain
# A site lists calls, innermost first. Drop an offset to match every allocation below that \
function.
";

/// A plan to be written, with the sentences that become its comments.
pub struct CommentedPlan {
    /// The command line of the program that the plan is for.
    pub command: String,
    /// What the user should know about the plan as a whole. Each remark is a paragraph.
    pub remarks: Vec<String>,
    /// The rules, in the order in which they are tried.
    pub rules: Vec<CommentedRule>,
}

/// A rule to be written, with the comment that goes above it.
pub struct CommentedRule {
    /// Why the plan has this rule.
    pub reason: String,
    /// The rule itself.
    pub rule: PlanRule,
}

impl CommentedPlan {
    /// Returns the text of the plan's file.
    ///
    /// Comments quote names from the profiled program, and TOML allows no control characters in a
    /// comment. Each comment therefore goes through `escape`, which must replace them.
    pub fn to_toml(&self, escape: fn(&str) -> String) -> String {
        let title = format!("A placement plan for: {}", self.command);
        let mut text = comment(&escape(&title));
        text += GUIDE;

        for remark in &self.remarks {
            text += "#\n";
            text += &comment(&escape(remark));
        }

        text += &format!("\nversion = {PLAN_VERSION}\n");

        for CommentedRule { reason, rule } in &self.rules {
            text += "\n";
            text += &comment(&escape(reason));
            text += &table(rule);
        }
        text
    }
}

/// Returns the text of a file that has the same rules as `plan`.
pub fn without_comments(plan: &CheckedPlan) -> String {
    let mut text = format!("version = {PLAN_VERSION}\n");
    for located in &plan.rules {
        text += &table(&located.rule);
    }
    text
}

/// Wraps a paragraph into lines that start with `#`.
fn comment(paragraph: &str) -> String {
    let options = textwrap::Options::new(COMMENT_COLUMNS)
        .initial_indent("# ")
        .subsequent_indent("# ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(paragraph, options) + "\n"
}

/// Returns the `[[place]]` or `[[pin]]` table of one rule.
fn table(rule: &PlanRule) -> String {
    let is_pin = rule.action == PlanAction::Pin;
    let mut text = String::from(if is_pin { "[[pin]]\n" } else { "[[place]]\n" });

    if let Some(program) = &rule.program {
        text += &entry("program", quoted(program));
    }

    text += &subject_entries(&rule.subject);
    if let Some(part) = rule.part {
        text += &entry("part", quoted(&format!("{}%-{}%", part.from, part.to)));
    }
    if !is_pin {
        text += &entry("action", quoted(rule.action.name()));
    }
    if !rule.nodes.is_empty() {
        text += &entry("nodes", array(&rule.nodes));
    }
    if !rule.weights.is_empty() {
        text += &entry("weights", array(&rule.weights));
    }
    text
}

fn subject_entries(subject: &RuleSubject) -> String {
    match subject {
        RuleSubject::Sites { sites, min_size } => site_entries(sites, *min_size),
        RuleSubject::Variable(symbol) => entry("variable", quoted(symbol)),
        RuleSubject::Threads(threads) => entry("threads", array(threads)),
        RuleSubject::Mappings {
            kind,
            sites,
            min_size,
        } => {
            let kind = match kind {
                MappedKind::Files(pattern) => entry("file", quoted(pattern)),
                MappedKind::SharedAnonymous => entry("segment", quoted("anonymous")),
                MappedKind::SystemV => entry("segment", quoted("system-v")),
            };
            kind + &site_entries(sites, *min_size)
        }
        RuleSubject::NamedRange(name) => entry("range", quoted(name)),
        RuleSubject::Running(process, part) => running_entries(process, part),
    }
}

fn site_entries(sites: &[String], min_size: u64) -> String {
    let mut text = String::new();
    if !sites.is_empty() {
        let quoted_sites: Vec<String> = sites.iter().map(|site| quoted(site)).collect();
        text += &entry("sites", array(&quoted_sites));
    }
    text + &entry("min_size", quoted(&exact_size(min_size)))
}

fn running_entries(process: &RunningProcess, part: &RunningPart) -> String {
    let mut text = entry("pid", process.pid.to_string());
    if let Some(mark) = &process.started {
        text += &entry("started", quoted(mark));
    }
    text += &match part {
        RunningPart::AllMemory => entry("addresses", quoted("all")),
        RunningPart::Addresses(ranges) => {
            let quoted_range =
                |range: &Range<u64>| quoted(&format!("{:#x}-{:#x}", range.start, range.end));
            let quoted_ranges: Vec<String> = ranges.iter().map(quoted_range).collect();
            entry("addresses", array(&quoted_ranges))
        }
        RunningPart::Threads(tids) => entry("tids", array(tids)),
    };
    text
}

fn entry(key: &str, value: String) -> String {
    format!("{key} = {value}\n")
}

/// Returns a TOML string. JSON's strings are TOML's too, but for DEL, which only TOML escapes.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}

fn array(items: &[impl ToString]) -> String {
    let items: Vec<String> = items.iter().map(ToString::to_string).collect();
    format!("[{}]", items.join(", "))
}

/// Spells a size in the largest unit that needs no rounding.
fn exact_size(bytes: u64) -> String {
    for (unit, unit_bytes) in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)] {
        if bytes.is_multiple_of(unit_bytes) {
            return format!("{}{unit}", bytes / unit_bytes);
        }
    }
    bytes.to_string()
}
