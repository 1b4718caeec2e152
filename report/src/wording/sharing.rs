//! Words what threads do in contended cache lines.

use crate::section::Section;
use crate::units::{self, count};
use memprof_analysis::counting::Frequencies;
use memprof_analysis::diagnosis::{ContendedLine, LINE_BYTES, LinePart, SharedBytes, UseCounts};
use memprof_profile::{Frame, FrameId, ObjectIndex, Profile};
use memprof_trace::ThreadId;

/// A sentence about a line describes this many threads, and this many of the parts that each uses.
const THREADS_DESCRIBED: usize = 4;
const PARTS_NAMED: usize = 6;
/// A row of the table names this many threads of each sort, and this many lines of code.
const THREADS_LISTED: usize = 4;
const CODE_LISTED: usize = 2;

/// Says what the busiest threads do in a line.
pub fn uses(profile: &Profile, line: &ContendedLine) -> String {
    let threads = line.threads();
    let described = threads.iter().take(THREADS_DESCRIBED);
    let mut text: Vec<String> = described
        .map(|&thread| thread_text(profile, line, thread))
        .collect();
    if let Some(more @ 1..) = threads.len().checked_sub(THREADS_DESCRIBED) {
        text.push(format!("and {more} more use it"));
    }
    text.join("; ")
}

fn thread_text(profile: &Profile, line: &ContendedLine, thread: ThreadId) -> String {
    let mut clauses = Vec::new();
    for verb in ["writes", "spins on", "reads"] {
        let mut parts: Vec<&LinePart> = line.parts.iter().collect();
        parts.retain(|part| main_verb(part.by(thread)) == Some(verb));
        if !parts.is_empty() {
            clauses.push(format!("{verb} {}", parts_text(profile, line, &parts)));
        }
    }

    let uses = line.parts.iter().flat_map(|part| &part.uses);
    let own = uses.filter(|((user, _), _)| *user == thread);
    let code: Frequencies<FrameId> = own
        .filter_map(|(&(_, frame), counts)| Some((frame?, counts.all())))
        .collect();
    let mut text = format!(
        "thread {} {}",
        profile.thread(thread).tid,
        clauses.join(", and ")
    );
    if let Some(frame) = code.most_frequent() {
        text += " in ";
        text += &profile.stacks.frame(frame).label();
    }
    text
}

/// One sampled write shows a writer, since a timer seldom catches a store.
fn main_verb(counts: UseCounts) -> Option<&'static str> {
    match counts {
        UseCounts { writes: 1.., .. } => Some("writes"),
        UseCounts { spins: 1.., .. } => Some("spins on"),
        UseCounts { reads: 1.., .. } => Some("reads"),
        _ => None,
    }
}

/// Names some parts of a line, and the element that they are in only once.
fn parts_text(profile: &Profile, line: &ContendedLine, parts: &[&LinePart]) -> String {
    let names: Vec<PartName> = parts
        .iter()
        .map(|part| PartName::of(profile, line, part))
        .collect();
    let mut groups = Vec::new();
    for group in names.chunk_by(|one, other| one.owner == other.owner) {
        let mut own: Vec<String> = group.iter().map(|name| name.own.clone()).collect();
        own.dedup();
        let mut text = units::listed(&own, PARTS_NAMED);
        if let Some(owner) = &group[0].owner {
            text += &format!(" of {owner}");
        }
        groups.push(text);
    }
    units::listed(&groups, PARTS_NAMED)
}

/// What a part of a line is called, with as much around it as tells it from the other parts.
struct PartName {
    own: String,
    owner: Option<String>,
}

impl PartName {
    fn of(profile: &Profile, line: &ContendedLine, part: &LinePart) -> PartName {
        let others = || {
            line.parts
                .iter()
                .filter(|other| other.offset != part.offset)
        };
        let object = &profile.objects[part.object];
        let has_neighbours = others().any(|other| other.object != part.object);
        let block = &profile.instances[part.block as usize];

        let mut owners = Vec::new();
        let field = part.place.as_ref().and_then(|place| place.field.as_ref());
        owners.extend(field.map(|field| field.name.clone()));
        let element_bytes = profile
            .type_of(part.object)
            .map_or(0, |element| element.size);
        match &part.place {
            Some(place) if block.size >= element_bytes.saturating_mul(2) => {
                let is_array = object.elements().is_some_and(|elements| elements.repeat);
                owners.extend(is_array.then(|| format!("element {}", place.element)));
            }
            Some(_) => {}
            None => owners.push(format!("offset {}", part.offset)),
        }
        // The entries of an array inside a record differ only in their offsets.
        if others().any(|other| other.block == part.block && other.place == part.place)
            && let Some(own) = owners
                .first_mut()
                .filter(|_| field.is_some_and(|field| field.has_entries))
        {
            *own += &format!(" at offset {}", part.offset);
        }

        if has_neighbours || owners.is_empty() {
            owners.push(profile.short_name_of(part.object));
        } else if part.place.is_some() && others().any(|other| other.block != part.block) {
            owners.push(format!("the block at {:#x}", block.start.0));
        }
        let own = owners.remove(0);
        PartName {
            own,
            owner: (!owners.is_empty()).then(|| owners.join(" of ")),
        }
    }

    fn in_full(self) -> String {
        match self.owner {
            Some(owner) => format!("{} of {owner}", self.own),
            None => self.own,
        }
    }
}

/// Returns a table for each of the first `most` lines, or `None` if there are none.
pub fn section<'a>(
    profile: &Profile,
    lines: impl IntoIterator<Item = &'a ContendedLine>,
    most: usize,
) -> Option<Section> {
    let mut section = Section::new("Contended cache lines");
    let mut lines = lines.into_iter();
    for line in lines.by_ref().take(most) {
        section.text(line_heading(profile, line));
        let headings = [
            "offset",
            "reads",
            "writes",
            "spins",
            "readers",
            "writers",
            "what and where",
        ];
        let rows = line.parts.iter().map(|part| part_row(profile, line, part));
        section.long_table(LINE_BYTES as usize, headings, rows);
    }
    if let more @ 1.. = lines.count() {
        section.text(format!("and {more} more, which memreport --json lists"));
    }
    (!section.parts.is_empty()).then_some(section)
}

/// Says where a line is, how it is shared, and how much that was seen.
pub fn line_heading(profile: &Profile, line: &ContendedLine) -> String {
    let mut objects: Vec<ObjectIndex> = line.parts.iter().map(|part| part.object).collect();
    objects.sort_unstable();
    objects.dedup();
    let titles: Vec<String> = objects
        .into_iter()
        .map(|object| profile.title_of(object))
        .collect();

    let total = line.total();
    let sharing = match line.bytes {
        SharedBytes::Different => "false",
        SharedBytes::Same => "true",
    };
    let mut text = format!(
        "The line at {:#x}, in {}: {sharing} sharing, with {} and {} seen",
        line.address.0,
        units::listed(&titles, PARTS_NAMED),
        units::counted(total.all() as usize, "sample"),
        units::counted(line.handovers, "handover")
    );
    if total.hitm > 0 {
        text += &format!(
            "; {} found it modified in another core (HITM)",
            count(total.hitm)
        );
    }
    text + "."
}

/// Says what one part of a line is, such as `sum of element 3`.
pub fn part_name(profile: &Profile, line: &ContendedLine, part: &LinePart) -> String {
    PartName::of(profile, line, part).in_full()
}

fn part_row(profile: &Profile, line: &ContendedLine, part: &LinePart) -> [String; 7] {
    let tids = |count: fn(UseCounts) -> u64| {
        let threads = part.threads(count).by_frequency().into_iter();
        let tids: Vec<String> = threads
            .map(|(thread, _)| profile.thread(thread).tid.to_string())
            .collect();
        match tids.len() {
            0 => "-".to_owned(),
            1..=THREADS_LISTED => tids.join(","),
            many => format!("{many} threads"),
        }
    };
    let code = part.source_lines().by_frequency().into_iter();
    let code: Vec<String> = code
        .map(|(frame, _)| brief_place(profile.stacks.frame(frame)))
        .collect();
    let name = part_name(profile, line, part);
    let total = part.total();
    [
        part.offset.to_string(),
        count(total.reads),
        count(total.writes),
        count(total.spins),
        tids(|counts| counts.reads.saturating_add(counts.spins)),
        tids(|counts| counts.writes),
        format!("{name}, at {}", units::listed(&code, CODE_LISTED)),
    ]
}

/// A table cuts a long cell short, so the function is left out to keep the line in sight.
fn brief_place(frame: &Frame) -> String {
    match frame.file_name().zip(frame.source.line) {
        Some((file, line)) => format!("{file}:{line}"),
        None => frame.label(),
    }
}
