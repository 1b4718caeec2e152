//! A plan together with its compiled file, through which a program applies it.
//!
//! Each of the program's processes maps that file, and counts in it what it did with each rule.

use crate::compiled::{self, OUTCOME_WORDS};
use crate::outcome::RuleOutcome;
use crate::rule::CheckedPlan;
use memprof_trace::topology::Topology;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// A plan that is being applied to one run of a program.
///
/// It holds the compiled file open, so the outcomes can be read even after the file is deleted.
pub struct AppliedPlan {
    plan: CheckedPlan,
    file: File,
}

impl AppliedPlan {
    /// Compiles `plan` for this machine into a file at `path`, which only its owner can read.
    pub fn create(plan: CheckedPlan, topology: &Topology, path: &Path) -> io::Result<AppliedPlan> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?;
        file.write_all(&compiled::compile(&plan.rules, topology))?;
        Ok(AppliedPlan { plan, file })
    }

    /// Opens the file into which another process has compiled `plan`.
    pub fn open(plan: CheckedPlan, path: &Path) -> io::Result<AppliedPlan> {
        let file = File::open(path)?;
        Ok(AppliedPlan { plan, file })
    }

    /// Returns the plan that was compiled.
    pub fn plan(&self) -> &CheckedPlan {
        &self.plan
    }

    /// Returns what has become of each rule so far, in the plan's order.
    pub fn outcomes(&self) -> io::Result<Vec<RuleOutcome<'_>>> {
        let mut outcomes = Vec::new();
        for (index, rule) in self.plan.rules.iter().enumerate() {
            let mut words = [[0; size_of::<u64>()]; OUTCOME_WORDS];
            let offset = compiled::counters_offset(index) as u64;
            self.file.read_exact_at(words.as_flattened_mut(), offset)?;
            outcomes.push(RuleOutcome::new(rule, words.map(u64::from_le_bytes)));
        }
        Ok(outcomes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiled::RuleCounter;
    use crate::{LocatedRule, PlanAction, PlanRule, RuleSubject, Shortfall};
    use memprof_trace::NodeId;

    fn binding(symbol: &str, line: usize) -> LocatedRule {
        let rule = PlanRule {
            part: None,
            program: None,
            subject: RuleSubject::Variable(symbol.into()),
            action: PlanAction::Bind,
            nodes: vec![NodeId(1), NodeId(300)],
            weights: Vec::new(),
        };
        LocatedRule { line, rule }
    }

    #[test]
    fn the_library_finds_the_rules_and_its_counts_come_back() {
        let plan = CheckedPlan {
            file_name: "plan.toml".into(),
            rules: vec![binding("first", 2), binding("second", 7)],
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let applied = AppliedPlan::create(plan, &Topology::default(), file.path()).unwrap();

        let bytes = std::fs::read(file.path()).unwrap();
        let rules: Vec<_> = compiled::rules(&bytes[compiled::counters_offset(2)..]).collect();
        assert_eq!(rules.len(), 2);
        assert_eq!(rules[1].variable, Some("second"));
        assert_eq!(Vec::from_iter(rules[1].places.iter()), [1, 300]);

        let offset = compiled::counters_offset(1) + 8 * RuleCounter::Applied as usize;
        let count = 3u64.to_le_bytes();
        file.as_file().write_all_at(&count, offset as u64).unwrap();

        let outcomes = applied.outcomes().unwrap();
        assert_eq!(outcomes[0].shortfalls, [Shortfall::NoProgram]);
        assert_eq!(outcomes[1].line, 7);
        assert_eq!(outcomes[1].applied, 3);
        assert_eq!(outcomes[1].shortfalls, []);
    }
}
