//! Decodes the raw bytes of the kernel's tracepoints for NUMA balancing and page migration.
//!
//! Their fields come and go between kernels, so each is found by name in the tracepoint's `format`
//! file in tracefs.

use memprof_trace::balancing::{Balancing, Swap, Tracepoint};
use memprof_trace::{Address, Tid};
use std::collections::BTreeMap;
use std::ops::Range;

/// What a `format` file says of one tracepoint.
#[derive(Clone, Debug)]
pub struct TracepointFormat {
    /// The number by which the tracepoint is opened as a perf event.
    pub id: u64,
    /// Where each field lies in the raw bytes, by its name.
    fields: BTreeMap<String, Range<usize>>,
    /// The name of each value of the field `reason`.
    reasons: BTreeMap<u64, String>,
}

impl TracepointFormat {
    /// Reads the text of a `format` file. Returns `None` if it has no id.
    pub fn parse(text: &str) -> Option<TracepointFormat> {
        let id = text.lines().find_map(|line| line.strip_prefix("ID:"))?;
        Some(TracepointFormat {
            id: id.trim().parse().ok()?,
            fields: text.lines().filter_map(parse_field).collect(),
            reasons: parse_reasons(text),
        })
    }

    /// Decodes one firing. Returns `None` if a field that it needs is missing.
    pub fn decode(&self, tracepoint: Tracepoint, raw: &[u8]) -> Option<Balancing> {
        let field = |name: &str| self.read_field(name, raw);

        let balancing = match tracepoint {
            Tracepoint::Move => Balancing::Moved,
            Tracepoint::Stick => Balancing::Stuck,
            Tracepoint::Swap => {
                // A thread that is in no NUMA group has the id 0.
                let group = field("src_ngid")?;
                Balancing::Swapped(Swap {
                    partner: Tid(field("dst_pid")? as u32),
                    crosses_nodes: field("src_nid")? != field("dst_nid")?,
                    within_group: group != 0 && field("dst_ngid") == Some(group),
                })
            }
            Tracepoint::Skip => {
                let start = field("vm_start")?;
                Balancing::Skipped {
                    start: Address(start),
                    length: field("vm_end")?.saturating_sub(start),
                    reason: self.reason_name(field("reason")?),
                }
            }
            Tracepoint::Migrate => Balancing::Migrated {
                reason: self.reason_name(field("reason")?),
                pages: field("succeeded")?,
                failed_pages: field("failed")?,
            },
        };
        Some(balancing)
    }

    /// Reads a field as a little-endian number, whatever its width.
    fn read_field(&self, name: &str, raw: &[u8]) -> Option<u64> {
        let bytes = raw.get(self.fields.get(name)?.clone())?;
        let mut value = 0;
        for &byte in bytes.iter().rev() {
            value = (value << 8) | u64::from(byte);
        }
        Some(value)
    }

    fn reason_name(&self, reason: u64) -> String {
        match self.reasons.get(&reason) {
            Some(name) => name.clone(),
            None => format!("reason {reason}"),
        }
    }
}

/// Returns a field's name and place, from a line such as `field:int nid;  offset:8;  size:4;`.
fn parse_field(line: &str) -> Option<(String, Range<usize>)> {
    let declaration = labelled_part(line, "field:")?;
    let name = declaration.rsplit(' ').next()?;
    let offset: usize = labelled_part(line, "\toffset:")?.parse().ok()?;
    let size: usize = labelled_part(line, "\tsize:")?.parse().ok()?;
    Some((name.to_owned(), offset..offset.checked_add(size)?))
}

/// Returns the text between `label` and the next semicolon.
fn labelled_part<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = line.split_once(label)?;
    let (part, _) = rest.split_once(';')?;
    Some(part)
}

/// Reads the list in `__print_symbolic(REC->reason, {0, "compaction"}, {1, "memory_failure"})`.
fn parse_reasons(text: &str) -> BTreeMap<u64, String> {
    let mut reasons = BTreeMap::new();
    let mut lists = text.split("__print_symbolic(");
    let Some(list) = lists.find(|list| list.starts_with("REC->reason")) else {
        return reasons;
    };

    for (position, entry) in list.split('{').skip(1).enumerate() {
        if let Some((value, rest)) = entry.split_once(',')
            && let Some(name) = rest.split('"').nth(1)
        {
            // An enumerator that the kernel has left as a name still stands in its numeric place.
            let value = value.trim().parse().unwrap_or(position as u64);
            reasons.entry(value).or_insert_with(|| name.to_owned());
        }
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a synthetic format in which each field is one byte.
    fn format(fields: &[&str], print: &str) -> TracepointFormat {
        let mut text = String::from("ID: 7\n");
        for (offset, name) in fields.iter().enumerate() {
            text += &format!("\tfield:unsigned char {name};");
            text += &format!("\toffset:{offset};\tsize:1;\tsigned:0;\n");
        }
        text += &format!("print fmt: {print}");
        TracepointFormat::parse(&text).unwrap()
    }

    #[test]
    fn fields_are_found_by_name_and_reasons_by_value() {
        let print = concat!(
            r#"__print_symbolic(REC->mode, {5, "async"}), "#,
            r#"__print_symbolic(REC->reason, {0, "compaction"}, { 5, "misplaced" })"#,
        );
        let format = format(&["reason", "added_later", "failed", "succeeded"], print);
        let migrated = |reason: &str| {
            Some(Balancing::Migrated {
                reason: reason.into(),
                pages: 3,
                failed_pages: 2,
            })
        };

        assert_eq!(
            format.decode(Tracepoint::Migrate, &[5, 9, 2, 3]),
            migrated("misplaced")
        );
        assert_eq!(
            format.decode(Tracepoint::Migrate, &[8, 9, 2, 3]),
            migrated("reason 8")
        );
        assert_eq!(format.decode(Tracepoint::Migrate, &[5, 9]), None);
    }

    #[test]
    fn two_threads_with_no_group_are_not_in_the_same_one() {
        let format = format(
            &["src_ngid", "src_nid", "dst_pid", "dst_ngid", "dst_nid"],
            "",
        );

        let across_nodes = Swap {
            partner: Tid(42),
            crosses_nodes: true,
            within_group: false,
        };
        assert_eq!(
            format.decode(Tracepoint::Swap, &[0, 0, 42, 0, 1]),
            Some(Balancing::Swapped(across_nodes))
        );

        let in_one_group = Swap {
            partner: Tid(42),
            crosses_nodes: false,
            within_group: true,
        };
        assert_eq!(
            format.decode(Tracepoint::Swap, &[6, 1, 42, 6, 1]),
            Some(Balancing::Swapped(in_one_group))
        );
    }
}
