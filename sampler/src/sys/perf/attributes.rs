//! Fills in `perf_event_attr`, the structure that tells the kernel what an event is to do.

use super::target::{EventStart, EventSubject, EventTarget};
use crate::decode::field::{CALLCHAIN, REGS_INTR};
use crate::event_specs::{EventSpec, Role, SampleRate};
use crate::x86_64::PERF_IP_MASK;
use perf_event_open_sys::bindings::{
    HW_BREAKPOINT_RW, HW_BREAKPOINT_W, PERF_FORMAT_TOTAL_TIME_ENABLED,
    PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
};

/// Returns the attributes that open the event `spec` on `target`.
pub fn attributes(spec: &EventSpec, target: EventTarget) -> perf_event_attr {
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        ..Default::default()
    };
    set_event(&mut attr, spec);
    set_target(&mut attr, target);

    attr.read_format = (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    if spec.role != Role::Counter {
        set_sampling(&mut attr, spec);
    }
    if spec.role == Role::Tasks {
        set_task_reports(&mut attr, spec);
    }
    attr
}

/// Says what is counted, and in which modes of the CPU.
fn set_event(attr: &mut perf_event_attr, spec: &EventSpec) {
    let [config, config1, config2] = spec.config;
    attr.type_ = spec.pmu_type;
    attr.config = config;
    attr.__bindgen_anon_3.config1 = config1;
    attr.__bindgen_anon_4.config2 = config2;

    if let Role::Watch { writes_only } = spec.role {
        attr.bp_type = if writes_only {
            HW_BREAKPOINT_W
        } else {
            HW_BREAKPOINT_RW
        };
    }
    attr.set_exclude_kernel(spec.user_only.into());
    attr.set_exclude_hv(spec.user_only.into());
    attr.set_precise_ip(spec.precise.into());
}

/// Says when the event starts, and whether new threads inherit it.
fn set_target(attr: &mut perf_event_attr, target: EventTarget) {
    if let EventSubject::Thread { inherits, .. } = *target.subject {
        attr.set_inherit(inherits.into());
        if target.start == EventStart::AtExec {
            attr.set_disabled(1);
            attr.set_enable_on_exec(1);
        }
    }
    if target.start == EventStart::OnRequest {
        attr.set_disabled(1);
    }
}

/// Says how often a sample is taken, and what it holds.
fn set_sampling(attr: &mut perf_event_attr, spec: &EventSpec) {
    match spec.rate {
        SampleRate::Every(period) => attr.__bindgen_anon_1.sample_period = period,
        SampleRate::PerSecond(frequency) => {
            attr.set_freq(1);
            attr.__bindgen_anon_1.sample_freq = frequency;
        }
    }
    attr.sample_type = spec.layout.fields;
    attr.sample_regs_user = spec.layout.user_registers;
    attr.sample_stack_user = spec.stack_bytes;
    // Each of these two fields is asked for only so that the stack can be unwound.
    if spec.layout.has(REGS_INTR) {
        attr.sample_regs_intr = PERF_IP_MASK;
    }
    if spec.layout.has(CALLCHAIN) {
        attr.set_exclude_callchain_kernel(1);
        attr.sample_max_stack = 1;
    }

    // Every record, and not only a sample, gets a time from the recording's clock.
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
}

/// Asks for a record of each mapping, change of name, exec, new thread and exit.
fn set_task_reports(attr: &mut perf_event_attr, spec: &EventSpec) {
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_mmap_data(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);

    // These events own the rings, so it is their setting that wakes the reader.
    attr.set_watermark(1);
    attr.__bindgen_anon_2.wakeup_watermark = spec.wake_at_bytes;
}
