//! A placement plan that has been read and checked against this machine, and what became of its rules.

mod rules;
mod text;

use anyhow::{Context, Result, anyhow};
use memprof_plan::compiled::{self, OUTCOME_WORDS, RuleCounter};
use memprof_plan::{PlanAction, PlanRule, RuleSubject};
use memprof_report::units;
use memprof_trace::topology::Topology;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct Plan {
    path: PathBuf,
    /// Each with its line.
    rules: Vec<(usize, PlanRule)>,
    topology: Topology,
}

/// What became of one rule.
pub struct Verdict {
    pub text: String,
    pub is_problem: bool,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Plan> {
        let topology = memprof_sampler::topology::read(Path::new("/"));
        let text = text::read(path)?;
        let line = |offset: usize| {
            1 + text
                .bytes()
                .take(offset)
                .filter(|&byte| byte == b'\n')
                .count()
        };
        let rules = rules::parse(&text, &topology).map_err(|(offset, problem)| {
            anyhow!("{}, line {}: {problem}", path.display(), line(offset))
        })?;
        let rules = rules
            .into_iter()
            .map(|(offset, rule)| (line(offset), rule))
            .collect();
        Ok(Plan {
            path: path.to_owned(),
            rules,
            topology,
        })
    }

    /// Writes the form that the library maps. The program's processes add their outcomes to that file.
    pub fn compile_to(&self, path: &Path) -> Result<File> {
        let rules: Vec<PlanRule> = self.rules.iter().map(|(_, rule)| rule.clone()).collect();
        let created = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path);
        created
            .and_then(|mut file| {
                file.write_all(&compiled::compile(&rules, &self.topology))
                    .map(|()| file)
            })
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn verdicts(&self, compiled: &File) -> Vec<Verdict> {
        let mut bytes = vec![0; 8 + 8 * OUTCOME_WORDS * self.rules.len()];
        _ = compiled.read_exact_at(&mut bytes, 0);
        let verdict = |((line, rule), outcome): (&(usize, PlanRule), _)| {
            let problems = problems(rule, outcome);
            let parts: Vec<String> = success(rule, outcome)
                .into_iter()
                .chain(problems.iter().cloned())
                .collect();
            let text = format!("{}, line {line}: {}", self.path.display(), parts.join("; "));
            Verdict {
                text,
                is_problem: !problems.is_empty(),
            }
        };
        self.rules
            .iter()
            .zip(compiled::outcomes(&bytes))
            .map(verdict)
            .collect()
    }

    /// Tells the user what became of each rule, or only of those that fell short.
    pub fn report(&self, compiled: &File, quiet: bool) {
        if self.rules.is_empty() {
            crate::output::say(
                "memprof",
                format_args!(
                    "{} has no rules, so nothing was placed",
                    self.path.display()
                ),
            );
        }
        let verdicts = self
            .verdicts(compiled)
            .into_iter()
            .filter(|verdict| verdict.is_problem || !quiet);
        verdicts.for_each(|verdict| crate::output::say("memprof", verdict.text));
    }
}

fn success(rule: &PlanRule, outcome: [u64; OUTCOME_WORDS]) -> Option<String> {
    let applied =
        Some(outcome[RuleCounter::Applied as usize] as usize).filter(|&count| count > 0)?;
    Some(match rule.action {
        PlanAction::Pin => format!("pinned {}", units::counted(applied, "thread")),
        _ => {
            format!(
                "placed {} in {}",
                units::bytes(outcome[RuleCounter::Bytes as usize]),
                units::counted(applied, "block")
            )
        }
    })
}

fn problems(rule: &PlanRule, outcome: [u64; OUTCOME_WORDS]) -> Vec<String> {
    if outcome[..RuleCounter::Programs as usize]
        .iter()
        .all(|&count| count == 0)
    {
        let program = rule.program.as_ref().map_or("the program".into(), |name| {
            format!("a program called {name}")
        });
        let remedy = match &rule.subject {
            _ if outcome[RuleCounter::Programs as usize] == 0 => format!(
                "{program} did not run with the library; check its name, and that it is neither static nor setuid"
            ),
            RuleSubject::Sites { min_size, .. } => format!(
                "{program} allocated no block of {} or more there that an earlier rule did not take; if that code has changed, record and plan again",
                units::bytes(*min_size)
            ),
            RuleSubject::Variable(symbol) => {
                format!("{program} did not start with a variable whose symbol is {symbol}")
            }
            RuleSubject::Threads(_) => format!("{program} had no such thread"),
        };
        return vec![format!("matched nothing: {remedy}")];
    }
    let noun = if rule.action == PlanAction::Pin {
        "thread"
    } else {
        "block"
    };
    let counted = |what: RuleCounter| {
        Some(outcome[what as usize] as usize)
            .filter(|&count| count > 0)
            .map(|count| units::counted(count, noun))
    };
    let error =
        std::io::Error::from_raw_os_error(outcome[RuleCounter::LatestErrno as usize] as i32);
    let remedy = match (error.kind(), rule.action) {
        (std::io::ErrorKind::PermissionDenied, _) => "in Docker, pass --cap-add SYS_NICE",
        (_, PlanAction::WeightedInterleave) if rule.weights.is_empty() => {
            "before Linux 6.9, give weights"
        }
        (_, PlanAction::Prefer) if rule.nodes.len() > 1 => "before Linux 5.15, prefer one node",
        _ => "check that the process's cpuset allows those nodes",
    };
    let named = if let RuleSubject::Threads(threads) = &rule.subject {
        threads.len() as u64
    } else {
        0
    };
    let unseen = named.saturating_sub(
        outcome[RuleCounter::Applied as usize] + outcome[RuleCounter::Refused as usize],
    );
    let problems = [
        (unseen > 0).then(|| {
            format!("{unseen} of its threads never started, or belong to an earlier rule")
        }),
        counted(RuleCounter::Refused)
            .map(|count| format!("the kernel refused {count}: {error}; {remedy}")),
        counted(RuleCounter::TooSmall).map(|count| {
            format!("too small to place, since a policy applies to whole pages: {count}")
        }),
        counted(RuleCounter::TooMany).map(|count| {
            format!("left {count} alone, since too many were alive at once; raise min_size")
        }),
    ];
    problems.into_iter().flatten().collect()
}
