//! A tracepoint's raw bytes, read by the layout that its format file gives. Fields come and go between kernels.

use memprof_trace::balancing::{Balancing, Swap, Tracepoint};
use memprof_trace::{Address, Tid};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Format {
    pub id: u64,
    fields: Vec<(String, Range<usize>)>,
    /// The names of the values of `reason`.
    reasons: Vec<(u64, String)>,
}

impl Format {
    pub fn parse(text: &str) -> Option<Format> {
        let id = text
            .lines()
            .find_map(|line| line.strip_prefix("ID:"))?
            .trim()
            .parse()
            .ok()?;
        let field = |line: &str| {
            let part = |name: &str| Some(line.split_once(name)?.1.split_once(';')?.0);
            let (offset, size): (usize, usize) = (
                part("\toffset:")?.parse().ok()?,
                part("\tsize:")?.parse().ok()?,
            );
            Some((
                part("field:")?.rsplit(' ').next()?.to_owned(),
                offset..offset.checked_add(size)?,
            ))
        };
        // An enumerator that the kernel has left as a name still stands in its numeric place.
        let reason = |(position, entry): (u64, &str)| {
            let (value, rest) = entry.split_once(',')?;
            Some((
                value.trim().parse().unwrap_or(position),
                rest.split('"').nth(1)?.to_owned(),
            ))
        };
        let list = text
            .split("__print_symbolic(")
            .find(|list| list.starts_with("REC->reason"))
            .unwrap_or("");
        let reasons = (0..)
            .zip(list.split('{').skip(1))
            .filter_map(reason)
            .collect();
        Some(Format {
            id,
            fields: text.lines().filter_map(field).collect(),
            reasons,
        })
    }

    pub fn decode(&self, tracepoint: Tracepoint, raw: &[u8]) -> Option<Balancing> {
        let get = |wanted: &str| {
            let bytes = raw.get(
                self.fields
                    .iter()
                    .find(|(name, _)| name == wanted)?
                    .1
                    .clone(),
            )?;
            Some(
                bytes
                    .iter()
                    .rev()
                    .fold(0u64, |value, &byte| value << 8 | u64::from(byte)),
            )
        };
        let name = |reason| {
            self.reasons
                .iter()
                .find(|(value, _)| *value == reason)
                .map_or_else(|| format!("reason {reason}"), |(_, name)| name.clone())
        };
        Some(match tracepoint {
            Tracepoint::Move => Balancing::Moved,
            Tracepoint::Stick => Balancing::Stuck,
            Tracepoint::Swap => Balancing::Swapped(Swap {
                partner: Tid(get("dst_pid")? as u32),
                crosses_nodes: get("src_nid")? != get("dst_nid")?,
                within_group: get("src_ngid")? != 0 && get("src_ngid") == get("dst_ngid"),
            }),
            Tracepoint::Skip => Balancing::Skipped {
                start: Address(get("vm_start")?),
                length: get("vm_end")?.saturating_sub(get("vm_start")?),
                reason: name(get("reason")?),
            },
            Tracepoint::Migrate => Balancing::Migrated {
                reason: name(get("reason")?),
                pages: get("succeeded")?,
                failed_pages: get("failed")?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A synthetic format in which each field is one byte.
    fn format(fields: &[&str], print: &str) -> Format {
        let line = |(offset, name)| {
            format!("\tfield:unsigned char {name};\toffset:{offset};\tsize:1;\tsigned:0;\n")
        };
        Format::parse(&format!(
            "ID: 7\n{}print fmt: {print}",
            fields.iter().enumerate().map(line).collect::<String>()
        ))
        .unwrap()
    }

    #[test]
    fn fields_are_found_by_name_and_reasons_by_value() {
        let print = r#"__print_symbolic(REC->mode, {5, "async"}), __print_symbolic(REC->reason, {0, "compaction"}, { 5, "misplaced" })"#;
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
        let swap = |crosses_nodes, within_group| {
            Some(Balancing::Swapped(Swap {
                partner: Tid(42),
                crosses_nodes,
                within_group,
            }))
        };
        assert_eq!(
            format.decode(Tracepoint::Swap, &[0, 0, 42, 0, 1]),
            swap(true, false)
        );
        assert_eq!(
            format.decode(Tracepoint::Swap, &[6, 1, 42, 6, 1]),
            swap(false, true)
        );
    }
}
