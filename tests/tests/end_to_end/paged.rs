//! This module runs `paged.c` under a plan, and reads what the kernel told it of its pages.

use memprof_tests::*;
use serde_json::Value;

/// The key and value by which a rule names every block and mapping that `paged.c` wants planned.
pub const SITES: &str = "sites = ['planned', 'planned_zeroed', 'planned_mapping']";

/// One run of `paged.c`.
pub struct PagedRun {
    /// What it printed of each object, by name.
    pub objects: Value,
    /// What memprof said of each rule.
    pub said: String,
}

impl PagedRun {
    /// Runs a scenario under a plan that has these rules, each the inside of an inline table.
    pub fn of(scenario: &str, rules: &[String]) -> PagedRun {
        PagedRun::through(&[], scenario, rules)
    }

    /// Does as [`PagedRun::of`] does, with a command that runs the program.
    pub fn through(launcher: &[&str], scenario: &str, rules: &[String]) -> PagedRun {
        let scratch = Scratch::default();
        let tables: Vec<String> = rules.iter().map(|rule| format!("{{{rule}}}")).collect();
        let plan = format!("version = 1\nplace = [\n{}]", tables.join(",\n"));
        scratch.write("plan.toml", plan);

        let mut command = scratch.memprof(&["run", "--plan", "plan.toml", "--"]);
        command.args(launcher).args([&program("paged"), scenario]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        PagedRun {
            objects: parse_json(&String::from_utf8_lossy(&output.stdout)),
            said: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs the scenario `kinds`, with one action for all its planned objects.
    pub fn of_kinds(launcher: &[&str], action: &str) -> PagedRun {
        let rules = [
            format!("{SITES}, action = '{action}'"),
            format!("variable = 'table', action = '{action}'"),
        ];
        PagedRun::through(launcher, "kinds", &rules)
    }

    /// Asserts that every planned object of the scenario `kinds` has this advice, and no other has.
    pub fn assert_advice_is(&self, advice: &str) {
        for name in PLANNED_KINDS {
            assert_eq!(self.objects[name]["advice"], advice, "{name}");
        }
        assert_eq!(self.objects["bystander"]["advice"], "");
    }

    /// Returns how much of an object's mapping is in huge pages.
    pub fn huge_mib(&self, name: &str) -> u64 {
        count(&self.objects[name]["huge_mib"])
    }

    /// Asserts that an object has about this share of its pages on a node.
    #[track_caller]
    pub fn assert_share(&self, name: &str, node: usize, expected: f64) {
        let pages_by_node = list(&self.objects[name]["nodes"]);
        let all_pages: f64 = pages_by_node.iter().map(number).sum();
        let share = number(&pages_by_node[node]) / all_pages;
        assert!((share - expected).abs() < 0.07, "{name}: {}", self.objects);
    }
}

/// The objects of the scenario `kinds` that a plan is for.
pub const PLANNED_KINDS: [&str; 6] = [
    "variable",
    "mapping",
    "populated",
    "block",
    "resized",
    "recycled",
];
