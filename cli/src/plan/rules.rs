//! From TOML to rules that this machine can follow.

use memprof_plan::{MAX_PARTS, PLAN_VERSION, PlanAction, PlanRule, RuleSubject, site};
use memprof_report::units;
use memprof_trace::topology::{NodeKind, Topology};
use memprof_trace::{NodeId, PAGE_SIZE};
use serde::Deserialize;
use toml::{Spanned, Value};

/// A problem comes with its offset in the text.
type Checked<T> = Result<T, (usize, String)>;
type Field = Option<Spanned<Value>>;

const MAX_THREAD: u32 = 1 << 16;

#[derive(Deserialize)]
struct Versioned {
    version: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: Field,
    #[serde(default)]
    place: Vec<Spanned<Place>>,
    #[serde(default)]
    pin: Vec<Spanned<Pin>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule that starts with [[place]]")]
struct Place {
    program: Option<String>,
    sites: Field,
    min_size: Field,
    variable: Option<Spanned<String>>,
    action: Spanned<String>,
    nodes: Field,
    weights: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule that starts with [[pin]]")]
struct Pin {
    program: Option<String>,
    threads: Spanned<Value>,
    nodes: Spanned<Value>,
}

/// Each rule with its offset, in the text's order.
pub fn parse(text: &str, topology: &Topology) -> Checked<Vec<(usize, PlanRule)>> {
    let located = |error: toml::de::Error| {
        (
            error.span().map_or(0, |span| span.start),
            error.message().replace("field", "key"),
        )
    };
    // A newer plan may have keys that mean nothing here, and those are not the news.
    check_version(toml::from_str::<Versioned>(text).map_err(located)?.version)?;
    let Document { place, pin, .. } = toml::from_str(text).map_err(located)?;
    let places = place.iter().map(|table| {
        Ok((
            table.span().start,
            table.get_ref().rule(table.span().start, topology)?,
        ))
    });
    let pins = pin
        .iter()
        .map(|table| Ok((table.span().start, table.get_ref().rule(topology)?)));
    let mut rules = places.chain(pins).collect::<Checked<Vec<_>>>()?;
    rules.sort_by_key(|(offset, _)| *offset);
    Ok(rules)
}

fn wrong<T>(field: &Spanned<impl Sized>, problem: impl Into<String>) -> Checked<T> {
    Err((field.span().start, problem.into()))
}

fn check_version(version: Field) -> Checked<()> {
    let Some(version) = version else {
        return Err((
            0,
            format!("the plan has no version; start it with `version = {PLAN_VERSION}`"),
        ));
    };
    match numbers(&version, "version", u32::MAX)?[..] {
        [1..=PLAN_VERSION] => Ok(()),
        [newer] if newer > PLAN_VERSION => wrong(
            &version,
            format!(
                "the plan has version {newer}, and this memprof reads up to {PLAN_VERSION}; upgrade memprof"
            ),
        ),
        _ => wrong(
            &version,
            format!("there is no such version; write `version = {PLAN_VERSION}`"),
        ),
    }
}

/// One value stands for a list of one.
fn items(field: &Spanned<Value>) -> &[Value] {
    field
        .get_ref()
        .as_array()
        .map_or(std::slice::from_ref(field.get_ref()), Vec::as_slice)
}

/// Reads `1`, `[0, 1]` or `"0-3,8"`.
fn numbers(field: &Spanned<Value>, key: &str, most: u32) -> Checked<Vec<u32>> {
    let number = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|&number: &u32| number <= most)
    };
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(number(first)?..=number(last)?)
            .filter(|range| !range.is_empty() && range.end() - range.start() <= MAX_THREAD)
    };
    let ranges = |value: &Value| match value {
        Value::Integer(number) => range(&number.to_string()).map(|range| vec![range]),
        Value::String(text) => text.split(',').map(range).collect(),
        _ => None,
    };
    match items(field)
        .iter()
        .map(ranges)
        .collect::<Option<Vec<Vec<_>>>>()
        .filter(|ranges| !ranges.is_empty())
    {
        Some(ranges) => Ok(ranges
            .into_iter()
            .flatten()
            .flatten()
            .take(2 * MAX_THREAD as usize)
            .collect()),
        None => wrong(
            field,
            format!("`{key}` needs whole numbers up to {most}, as in `{key} = [1, 2]`"),
        ),
    }
}

fn nodes(field: &Spanned<Value>, topology: &Topology, action: PlanAction) -> Checked<Vec<NodeId>> {
    let (needed, usable): (_, Vec<u32>) = {
        let is_pin = action == PlanAction::Pin;
        let usable = topology.nodes.iter().filter(|node| {
            if is_pin {
                !node.cpus.is_empty()
            } else {
                node.kind != NodeKind::None
            }
        });
        (
            if is_pin { "CPUs" } else { "memory" },
            usable.map(|node| node.id.0.into()).collect(),
        )
    };
    let ids = numbers(field, "nodes", 1023)?;
    match ids.iter().find(|id| !usable.contains(id)) {
        Some(id) => wrong(
            field,
            format!(
                "this machine has no node {id} with {needed}; choose from {}",
                units::ranges(usable.into_iter())
            ),
        ),
        None if ids.len() > MAX_PARTS => wrong(
            field,
            format!("a rule can list up to {MAX_PARTS} nodes; list fewer"),
        ),
        None => Ok(ids.into_iter().map(|id| NodeId(id as u16)).collect()),
    }
}

fn sites(field: &Spanned<Value>) -> Checked<Vec<String>> {
    const FORM: &str = "write calls as symbols, innermost first, as in \"make_table+0x12 < main\"; C++ and Rust names stay mangled";
    let site = |value: &Value| match value
        .as_str()
        .map(|text| (text, site::calls(text).find_map(Result::err)))
    {
        Some((text, None)) => Ok(text.replace('\n', " ")),
        Some((_, Some(call))) => wrong(field, format!("`{call}` is not a call; {FORM}")),
        None => wrong(field, format!("a site is text; {FORM}")),
    };
    if items(field).is_empty() {
        wrong(field, format!("there are no sites; {FORM}"))
    } else {
        items(field).iter().map(site).collect()
    }
}

fn min_size(field: &Spanned<Value>) -> Checked<u64> {
    let bytes = match field.get_ref() {
        Value::Integer(bytes) => u64::try_from(*bytes).ok(),
        other => other.as_str().and_then(memprof_settings::parse_size),
    };
    match bytes {
        Some(bytes @ PAGE_SIZE..) => Ok(bytes),
        Some(_) => wrong(
            field,
            "a block below 4KiB is too small to place, since a policy applies to whole pages; raise min_size",
        ),
        None => wrong(
            field,
            "`min_size` needs a size such as 4096, \"64k\" or \"1MiB\"",
        ),
    }
}

fn program(name: &Option<String>) -> Option<String> {
    name.as_ref()
        .and_then(|name| name.trim().rsplit('/').next())
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
}

impl Place {
    fn rule(&self, offset: usize, topology: &Topology) -> Checked<PlanRule> {
        let name = self
            .action
            .get_ref()
            .trim()
            .to_ascii_lowercase()
            .replace(['_', ' '], "-");
        let Some(action) = PlanAction::FOR_OBJECTS
            .into_iter()
            .find(|action| action.name() == name)
        else {
            return wrong(
                &self.action,
                format!(
                    "`{name}` is not an action; use one of {}",
                    PlanAction::FOR_OBJECTS.map(PlanAction::name).join(", ")
                ),
            );
        };
        let nodes = match (&self.nodes, action) {
            (None, PlanAction::Local) => Vec::new(),
            (Some(field), PlanAction::Local) => {
                return wrong(
                    field,
                    "`local` is the allocating thread's node; remove `nodes`",
                );
            }
            (None, _) => {
                return wrong(
                    &self.action,
                    format!("`{name}` needs nodes; add a line such as `nodes = [0]`"),
                );
            }
            (Some(field), _) => nodes(field, topology, action)?,
        };
        let weights = self
            .weights
            .as_ref()
            .map_or(Ok(Vec::new()), |field| weights(field, action, nodes.len()))?;
        Ok(PlanRule {
            program: program(&self.program),
            subject: self.subject(offset)?,
            action,
            nodes,
            weights,
        })
    }

    fn subject(&self, offset: usize) -> Checked<RuleSubject> {
        match (&self.sites, &self.variable, &self.min_size) {
            (Some(field), None, size) => Ok(RuleSubject::Sites {
                sites: sites(field)?,
                min_size: size.as_ref().map_or(Ok(PAGE_SIZE), min_size)?,
            }),
            (None, Some(_), Some(size)) => {
                wrong(size, "a variable has one size; remove `min_size`")
            }
            (None, Some(name), None) if site::is_symbol(name.get_ref().trim()) => {
                Ok(RuleSubject::Variable(name.get_ref().trim().into()))
            }
            (None, Some(name), None) => wrong(
                name,
                "give the variable's symbol as `nm` prints it, still mangled",
            ),
            _ => Err((
                offset,
                "a rule needs either `sites` or `variable`; give one of them".into(),
            )),
        }
    }
}

fn weights(field: &Spanned<Value>, action: PlanAction, nodes: usize) -> Checked<Vec<u8>> {
    let weights = numbers(field, "weights", u8::MAX.into())?;
    match action {
        PlanAction::Split | PlanAction::WeightedInterleave
            if weights.len() == nodes && !weights.contains(&0) =>
        {
            Ok(weights.into_iter().map(|weight| weight as u8).collect())
        }
        PlanAction::Split | PlanAction::WeightedInterleave => wrong(
            field,
            format!("give one weight from 1 to 255 for each of the {nodes} nodes"),
        ),
        _ => wrong(
            field,
            "only `split` and `weighted-interleave` have weights; remove them",
        ),
    }
}

impl Pin {
    fn rule(&self, topology: &Topology) -> Checked<PlanRule> {
        let (subject, action) = (
            RuleSubject::Threads(numbers(&self.threads, "threads", MAX_THREAD)?),
            PlanAction::Pin,
        );
        Ok(PlanRule {
            program: program(&self.program),
            subject,
            action,
            nodes: nodes(&self.nodes, topology, action)?,
            weights: Vec::new(),
        })
    }
}
