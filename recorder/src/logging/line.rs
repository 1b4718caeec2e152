//! The form of one line of a log: the time in UTC, the level, the module, and the message.

use env_logger::fmt::Formatter;
use log::Record;
use std::io::{self, Write};
use std::time::SystemTime;

/// A message is cut after so many characters, so that one cannot use up the log's room.
const LONGEST_MESSAGE: usize = 2000;

/// Writes `record` as exactly one line.
pub(super) fn write(out: &mut Formatter, record: &Record) -> io::Result<()> {
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    let message = as_plain_text(&record.args().to_string());
    writeln!(
        out,
        "{time} {:<5} {}: {message}",
        record.level(),
        record.target()
    )
}

/// Escapes every character that is not printable.
///
/// Messages quote names from the profiled program. Those must not be able to forge a line, or to
/// send commands to the terminal on which the log is read.
fn as_plain_text(message: &str) -> String {
    let mut text = String::new();
    for (index, character) in message.chars().enumerate() {
        if index == LONGEST_MESSAGE {
            text.push_str("...");
            break;
        }
        match character {
            // Rust's own escaping would put a backslash before each of these.
            '\'' | '"' | '\\' => text.push(character),
            _ => text.extend(character.escape_debug()),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_printed_is_escaped() {
        assert_eq!(as_plain_text("the \"app\"'s café"), "the \"app\"'s café");
        assert_eq!(
            as_plain_text("a\nb\x1b[2J\u{202e}"),
            r"a\nb\u{1b}[2J\u{202e}"
        );
    }

    #[test]
    fn a_long_message_is_cut() {
        let text = as_plain_text(&"é".repeat(10 * LONGEST_MESSAGE));
        assert_eq!(text, "é".repeat(LONGEST_MESSAGE) + "...");
    }
}
