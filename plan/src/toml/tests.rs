//! Tests that plans survive being written, saved in any usual way, and read again.

use super::*;
use crate::{CheckedPlan, PlanAction, PlanRule, RuleSubject};
use memprof_trace::machine::PageSize;
use memprof_trace::topology::{Node, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};

const ONE_RULE: &str = "version = 1\n# é\n[[place]]\nsites = \"f\"\naction = \"local\"\n";

/// Reads a plan on a machine whose node 0 has CPUs, and whose node 1 has only memory.
fn read_bytes(bytes: &[u8], page_size: PageSize) -> Result<CheckedPlan, PlanError> {
    let node = |id, cpus| Node {
        id: NodeId(id),
        kind: NodeKind::Dram,
        cpus,
        memory_bytes: None,
        tier: None,
        socket: None,
        local_memory: None,
        distances: Vec::new(),
        firmware: Default::default(),
    };
    let topology = Topology {
        nodes: vec![node(0, vec![CpuId(0)]), node(1, Vec::new())],
        ..Topology::default()
    };

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    read(
        file.path(),
        &TargetMachine {
            topology,
            page_size,
        },
    )
}

fn problem(text: &str, page_size: PageSize) -> PlanProblem {
    match read_bytes(text.as_bytes(), page_size) {
        Err(PlanError::Invalid { problem, .. }) => problem,
        other => panic!("{other:?}"),
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    let split = PlanRule {
        part: None,
        program: Some("a \"quoted\"\x7f name".into()),
        subject: RuleSubject::Sites {
            sites: vec!["f+0x12 < main".into(), "g".into()],
            min_size: 3 << 20,
        },
        action: PlanAction::Split,
        nodes: vec![NodeId(1), NodeId(0)],
        weights: vec![1, 3],
    };
    let pin = PlanRule {
        part: None,
        program: None,
        subject: RuleSubject::Threads(vec![0, 2]),
        action: PlanAction::Pin,
        nodes: vec![NodeId(0)],
        weights: Vec::new(),
    };
    let rules = [pin, split];
    let commented = rules.iter().map(|rule| CommentedRule {
        reason: "a long reason ".repeat(20),
        rule: rule.clone(),
    });
    let plan = CommentedPlan {
        command: "./app \x1b[2J".into(),
        remarks: vec!["A remark.".into()],
        rules: commented.collect(),
    };

    let text = plan.to_toml(|comment| comment.escape_debug().to_string());
    let read_back = read_bytes(text.as_bytes(), PageSize::FOUR_KIB).unwrap();
    let read_rules = read_back.rules.into_iter().map(|located| located.rule);
    assert_eq!(Vec::from_iter(read_rules), rules);
}

#[test]
fn byte_order_marks_and_line_endings_change_nothing() {
    let expected = read_bytes(ONE_RULE.as_bytes(), PageSize::FOUR_KIB).unwrap();
    assert_eq!(expected.rules[0].line, 3);

    let marked = format!("\u{feff}{ONE_RULE}");
    for bytes in [
        marked.clone().into_bytes(),
        format!("\u{feff}{marked}").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ONE_RULE.replace('\n', "\r\n").into_bytes(),
        ONE_RULE.replace('\n', "\r").into_bytes(),
    ] {
        let plan = read_bytes(&bytes, PageSize::FOUR_KIB).unwrap();
        assert_eq!(plan.rules, expected.rules);
    }
}

#[test]
fn another_encoding_is_refused() {
    let outcome = read_bytes(b"version = 1\n# caf\xe9\n", PageSize::FOUR_KIB);
    assert!(matches!(outcome, Err(PlanError::NotText(_))));
}

#[test]
fn the_smallest_block_is_one_of_the_machines_pages() {
    let large_pages = PageSize::from_bytes(64 << 10).unwrap();
    let text = format!("{ONE_RULE}min_size = 4096\n");
    assert!(read_bytes(text.as_bytes(), PageSize::FOUR_KIB).is_ok());
    assert_eq!(problem(&text, large_pages), PlanProblem::SizeBelowPage(64));
}

#[test]
fn threads_are_pinned_only_to_nodes_with_cpus() {
    let text = "version = 1\n[[pin]]\nthreads = 0\nnodes = 1\n";
    let expected = PlanProblem::UnusableNode {
        node: NodeId(1),
        needed: "CPUs",
        usable: vec![NodeId(0)],
    };
    assert_eq!(problem(text, PageSize::FOUR_KIB), expected);
}

#[test]
fn a_thread_that_is_listed_twice_is_one_thread() {
    let text = "version = 1\n[[pin]]\nthreads = [1, 1, '0-2']\nnodes = 0\n";
    let plan = read_bytes(text.as_bytes(), PageSize::FOUR_KIB).unwrap();
    let expected = RuleSubject::Threads(vec![1, 0, 2]);
    assert_eq!(plan.rules[0].rule.subject, expected);
}

#[test]
fn a_list_that_is_too_long_is_refused_and_not_cut() {
    let text = "version = 1\n[[pin]]\nthreads = '1-65536,1-65536,0'\nnodes = 0\n";
    let found = problem(text, PageSize::FOUR_KIB);
    assert!(matches!(found, PlanProblem::TooManyNumbers { .. }));
}

#[test]
fn actions_that_choose_no_nodes_take_neither_nodes_nor_weights() {
    for action in [
        PlanAction::Retain,
        PlanAction::HugePages,
        PlanAction::SmallPages,
    ] {
        let rule = ONE_RULE.replace("local", action.name());
        let plan = read_bytes(rule.as_bytes(), PageSize::FOUR_KIB).unwrap();
        assert_eq!(plan.rules[0].rule.action, action);

        let with_nodes = problem(&format!("{rule}nodes = 0"), PageSize::FOUR_KIB);
        assert_eq!(with_nodes, PlanProblem::UnwantedNodes(action));
        let with_weights = problem(&format!("{rule}weights = 1"), PageSize::FOUR_KIB);
        assert_eq!(with_weights, PlanProblem::UnwantedWeights);
    }
}

#[test]
fn a_variable_cannot_be_retained() {
    let text = "version = 1\n[[place]]\nvariable = 'table'\naction = 'retain'\n";
    let found = problem(text, PageSize::FOUR_KIB);
    assert_eq!(found, PlanProblem::RetainedVariable);
}

#[test]
fn a_named_range_has_no_page_size_of_its_own() {
    let text = "version = 1\n[[place]]\nrange = 'table'\naction = 'huge-pages'\n";
    let found = problem(text, PageSize::FOUR_KIB);
    assert_eq!(found, PlanProblem::PageSizeOfRange);
}

/// Returns the rules of a plan, given its text.
fn rules_of(text: &str) -> Vec<PlanRule> {
    let plan = read_bytes(text.as_bytes(), PageSize::FOUR_KIB).unwrap();
    plan.rules.into_iter().map(|located| located.rule).collect()
}

fn plan_with(keys: &str) -> String {
    format!("version = 1\n[[place]]\naction = 'bind'\nnodes = 1\n{keys}\n")
}

#[test]
fn each_way_of_naming_memory_survives_being_written() {
    let mut plans = Vec::from(
        [
            "file = '/models/*.gguf'\nmin_size = '1MiB'",
            "segment = 'anonymous'\nsites = 'f'",
            "segment = 'system-v'",
            "range = 'a \"cold\" table'\npart = '25%-100%'",
            "pid = 7\nstarted = 'ab-1'\naddresses = 'all'",
            "pid = 7\naddresses = ['0x1000-0x3000', '0x7f0000000000-0x7f0000200000']",
        ]
        .map(plan_with),
    );
    plans.push("version = 1\n[[pin]]\npid = 7\ntids = [7, 9]\nnodes = 0".into());

    for text in plans {
        let rules = rules_of(&text);
        let plan = CommentedPlan {
            command: String::new(),
            remarks: Vec::new(),
            rules: vec![CommentedRule {
                reason: String::new(),
                rule: rules[0].clone(),
            }],
        };
        assert_eq!(rules_of(&plan.to_toml(str::to_owned)), rules, "{text}");
    }
}

#[test]
fn memory_that_is_named_wrongly_is_refused() {
    for (keys, expected) in [
        ("file = 'models/weights'", PlanProblem::RelativePath),
        ("range = ''", PlanProblem::EmptyName),
        ("segment = 'posix'", PlanProblem::NoSuchSegment),
        ("addresses = 'all'", PlanProblem::PidWithout("addresses")),
        ("pid = [1, 2]\naddresses = 'all'", PlanProblem::SeveralPids),
        (
            "pid = 1\naddresses = '0x3000-0x1000'",
            PlanProblem::NotAddresses,
        ),
        ("sites = 'f'\npart = '50%-25%'", PlanProblem::NotAPart),
        ("range = 'r'\nmin_size = '1MiB'", PlanProblem::UnwantedSize),
    ] {
        assert_eq!(
            problem(&plan_with(keys), PageSize::FOUR_KIB),
            expected,
            "{keys}"
        );
    }
}

#[test]
fn a_plan_that_was_pasted_reads_like_a_clean_one() {
    let clean = ONE_RULE.replace("\"f\"", "\"f < main\"");
    let read = |text: &str| read_bytes(text.as_bytes(), PageSize::default()).unwrap();
    let expected = &read(&clean).rules[0];

    for pasted in [
        clean.replace(' ', "\u{a0}"),
        clean.replace(" = ", "\u{202f}=\u{200b} "),
        clean.replace("= \"", "= \u{201c}").replace('"', "\u{201d}"),
    ] {
        assert_eq!(read(&pasted).rules[0].rule, expected.rule, "{pasted}");
    }

    // This is TOML as it stands, so the site keeps its text, and yet it names the same calls.
    let pasted = read(&clean.replace(" < ", "\u{a0}<\u{a0}"));
    let RuleSubject::Sites { sites, .. } = &pasted.rules[0].rule.subject else {
        panic!("the rule has no sites");
    };
    assert!(crate::site::calls(&sites[0]).eq(crate::site::calls("f < main")));

    for fence in ["```", "  ~~~"] {
        let found = &read(&format!(
            "Try this:\n{fence}toml\n{clean}{fence}\nGood luck."
        ))
        .rules[0];
        assert_eq!(found.rule, expected.rule);
        assert_eq!(found.line, expected.line + 2);
        assert_eq!(
            read(&format!("{clean}{fence}")).rules[0].rule,
            expected.rule
        );

        let (_, rule) = clean.split_once("[[place]]").unwrap();
        let added_to = format!("{clean}{fence}\n[[place]]{rule}{fence}\n");
        assert_eq!(read(&added_to).rules.len(), 2);
    }
}

#[test]
fn a_name_keeps_its_own_unusual_spaces() {
    let text = format!("{ONE_RULE}program = \"my\u{a0}app\"\n");
    let plan = read_bytes(text.as_bytes(), PageSize::default()).unwrap();
    assert_eq!(plan.rules[0].rule.program.as_deref(), Some("my\u{a0}app"));
}
