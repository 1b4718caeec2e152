//! Checks that a plan was made for a running process, and tells which of its rules are.

use anyhow::{Context, Result, bail, ensure};
use memprof_plan::{CheckedPlan, PlanRule, RuleSubject, RunningProcess};
use memprof_sampler::{procfs, surroundings_of, sys};
use memprof_trace::backing::without_deleted;
use memprof_trace::policy::Surroundings;
use memprof_trace::sample::invoked_name;
use memprof_trace::{Pid, Tid};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A process that a plan is to be applied to.
pub struct TargetProcess {
    pub pid: Pid,
    pub surroundings: Surroundings,
    executable: PathBuf,
    invoked_as: Option<String>,
}

impl TargetProcess {
    /// Checks each process. A service's workers come and go, so those that have ended are left out,
    /// unless all have.
    pub fn check_all(pids: &BTreeSet<Pid>, plan: &CheckedPlan) -> Result<Vec<TargetProcess>> {
        let is_any_running = pids.iter().any(|&pid| !procfs::is_gone(pid));
        let mut targets = Vec::new();
        for &pid in pids {
            match TargetProcess::check(pid, plan) {
                Err(_) if is_any_running && procfs::is_gone(pid) => {}
                checked => targets.push(checked?),
            }
        }
        Ok(targets)
    }

    /// Fails unless the process exists, may be looked into, and has a rule in the plan.
    fn check(pid: Pid, plan: &CheckedPlan) -> Result<TargetProcess> {
        let process = TargetProcess::find(pid)?;
        let name = &plan.file_name;
        ensure!(
            !plan.rules.is_empty(),
            "{name} has no rules, so there is nothing to apply"
        );

        let rules = || plan.rules.iter().map(|located| &located.rule);
        let named: Vec<&RunningProcess> = rules().filter_map(running_process_of).collect();
        if named
            .iter()
            .any(|named| named.pid == pid && !process.is(named))
        {
            bail!(
                "{name} was made for an earlier process that had the pid {pid}; record this one, \
                 and plan again"
            );
        }
        if rules().any(|rule| process.takes(rule)) {
            return Ok(process);
        }

        let mut wanted = BTreeSet::new();
        for rule in rules() {
            match running_process_of(rule) {
                Some(named) => wanted.insert(format!("process {}", named.pid)),
                None => wanted.insert(rule.program.clone().unwrap_or_default()),
            };
        }
        let wanted: Vec<String> = wanted.into_iter().collect();
        bail!(
            "{name} was made for {}, and not for process {pid} ({}); record this one, and plan \
             again",
            memprof_report::units::listed(&wanted, 4),
            process.name()
        )
    }

    fn find(pid: Pid) -> Result<TargetProcess> {
        let is_a_process = procfs::process_of(Tid(pid.0)) == Some(pid) && !procfs::is_gone(pid);
        let surroundings = surroundings_of(pid)
            .filter(|_| is_a_process)
            .with_context(|| {
                format!(
                    "there is no process {pid}; for one in a container, give its pid as \
                     seen from here"
                )
            })?;
        let link = std::fs::read_link(format!("/proc/{pid}/exe")).with_context(|| {
            format!(
                "cannot look into process {pid}; run this as its user, or as root with \
                 CAP_SYS_PTRACE"
            )
        })?;

        let command = procfs::command(pid).unwrap_or_default();
        let thread_name = procfs::thread_name(pid, Tid(pid.0)).unwrap_or_default();
        Ok(TargetProcess {
            pid,
            surroundings,
            executable: without_deleted(&link.to_string_lossy()).into(),
            invoked_as: invoked_name(&command, &thread_name).map(String::from),
        })
    }

    /// Tells whether a rule is for this process.
    pub fn takes(&self, rule: &PlanRule) -> bool {
        match (running_process_of(rule), &rule.program) {
            (Some(named), _) => self.is(named),
            (None, Some(program)) => self.is_called(program),
            (None, None) => true,
        }
    }

    fn is(&self, named: &RunningProcess) -> bool {
        let own_mark = RunningProcess::start_mark(sys::boot_id(), self.surroundings.start_ticks);
        named.pid == self.pid && named.started.as_ref().is_none_or(|mark| *mark == own_mark)
    }

    fn is_called(&self, program: &str) -> bool {
        let link_beside = self.executable.with_file_name(program);
        link_beside == self.executable
            || self.invoked_as.as_deref() == Some(program)
            || link_beside
                .canonicalize()
                .is_ok_and(|target| target == self.executable)
    }

    fn name(&self) -> String {
        let executable = Path::new(self.executable.file_name().unwrap_or_default());
        self.invoked_as
            .clone()
            .unwrap_or(executable.display().to_string())
    }
}

fn running_process_of(rule: &PlanRule) -> Option<&RunningProcess> {
    match &rule.subject {
        RuleSubject::Running(process, _) => Some(process),
        _ => None,
    }
}
