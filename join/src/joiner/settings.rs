//! The facts about a run that change which object an address is given to.

use memprof_trace::Time;
use memprof_trace::sample::{Setup, Source};

/// How the run was recorded, as far as the join needs to know.
#[derive(Clone, Copy, Default)]
pub struct JoinSettings {
    /// Blocks below `--min-size` were not logged.
    pub skips_small_blocks: bool,
    /// The kernel's balancer was on, so a page can fault again without being placed again.
    pub numa_balancing: bool,
    /// One fault may have placed a whole huge page.
    pub huge_pages: bool,
    /// The program was already running, without the library.
    pub is_attached: bool,
    /// The samples are from perf, which follows programs whether or not they have the library.
    pub is_imported: bool,
    /// The faults that are taken inside system calls were recorded too.
    pub records_kernel_faults: bool,
    /// When the run began.
    pub start: Time,
    /// When sampling last began again after a pause, or 0 if it has had none.
    pub resumed_at: Time,
}

impl JoinSettings {
    /// Takes in what the recorder says of the run.
    pub fn learn(&mut self, setup: &Setup) {
        self.numa_balancing = setup.numa_balancing;
        self.huge_pages = setup.huge_pages;
        self.is_attached = setup.attached.is_some();
        self.is_imported = setup.source == Source::Import;
        self.records_kernel_faults = setup.records_kernel_faults;
    }
}
