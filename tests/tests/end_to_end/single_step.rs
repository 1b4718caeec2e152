//! An address that was found by running forward must be the one that the CPU goes on to use.

use crate::real_programs::{PYTHON, command_for};
use iced_x86::{Decoder, InstructionInfoFactory, Register};
use memprof_sampler::code::ProcessCode;
use memprof_sampler::procfs;
use memprof_sampler::recover::{Found, Recovered, Registers, recover};
use memprof_sampler::sys::memory::read_process;
use memprof_tests::Scratch;
use memprof_trace::Pid;
use std::process::{Command, Stdio};
use std::time::Duration;

const STOPS: usize = 3000;

/// Makes a request and waits for the thread to stop. `None` if it has ended.
fn until_stopped(request: u32, tid: i32) -> Option<Registers> {
    let (mut status, mut state) = (0, std::mem::MaybeUninit::<libc::user_regs_struct>::zeroed());
    // SAFETY: each call writes only the value that it is given, and zero is valid for the registers.
    let state = unsafe {
        let stopped = libc::ptrace(request, tid, 0, 0) == 0
            && libc::waitpid(tid, &mut status, libc::__WALL) == tid;
        (stopped && libc::ptrace(libc::PTRACE_GETREGS, tid, 0, state.as_mut_ptr()) == 0)
            .then(|| state.assume_init())?
    };
    let libc::user_regs_struct {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = state;
    let general = [
        rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15,
    ];
    Some(Registers {
        general,
        ip: state.rip,
        flags: state.eflags,
        thread_pointer: Some(state.fs_base),
    })
}

fn request(request: u32, tid: i32) {
    // SAFETY: these requests take no addresses.
    unsafe { libc::ptrace(request, tid, 0, 0) };
}

fn is_about_to_access(tid: i32, registers: &Registers, found: Found) -> bool {
    let instruction = Decoder::with_ip(
        64,
        &read_process(tid as u32, registers.ip, 15),
        registers.ip,
        0,
    )
    .decode();
    let value = |register: Register, _, _| match register {
        Register::FS => registers.thread_pointer,
        _ if register.is_gpr() => Some(
            registers.general[register.full_register().number()]
                & u64::MAX >> (64 - 8 * register.size()),
        ),
        _ => Some(0),
    };
    let mut used: Vec<_> = InstructionInfoFactory::new()
        .info(&instruction)
        .used_memory()
        .iter()
        .map(|memory| memory.virtual_address(0, value))
        .collect();
    used.extend(
        used.is_empty()
            .then(|| instruction.virtual_address(0, 0, value)),
    );
    registers.ip == found.instruction && used.contains(&Some(found.address))
}

#[test]
fn running_forward_agrees_with_single_stepping() {
    for name in ["sqlite3", "python3", "cc1plus", "xz"] {
        let scratch = Scratch::default();
        let command = command_for(name, &scratch);
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .envs(PYTHON)
            .current_dir(scratch.path(""))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(150));
        let pid = Pid(child.id());
        let (tid, mut code, mut verdicts) = (
            procfs::threads(pid).last().unwrap().0 as i32,
            ProcessCode::of(pid),
            Vec::new(),
        );
        let mut in_hindsight = Vec::new();
        request(libc::PTRACE_SEIZE, tid);
        for _ in 0..STOPS {
            let Some(registers) = until_stopped(libc::PTRACE_INTERRUPT, tid) else {
                break;
            };
            let stack = read_process(tid as u32, registers.general[4], 1024);
            if let Recovered::Access(
                found @ Found {
                    steps: Some(steps @ 1..),
                    ..
                },
            ) = recover(&registers, &stack, &mut code)
            {
                let reached = (0..steps).try_fold(registers, |_, _| {
                    until_stopped(libc::PTRACE_SINGLESTEP, tid)
                });
                verdicts.extend(reached.map(|reached| is_about_to_access(tid, &reached, found)));
            }
            // And one that is worked out after the event must be the one that it did use.
            if let Some((before, after)) = until_stopped(libc::PTRACE_SINGLESTEP, tid)
                .zip(until_stopped(libc::PTRACE_SINGLESTEP, tid))
                && let Recovered::Access(
                    found @ Found {
                        steps: None,
                        is_exact: true,
                        ..
                    },
                ) = recover(
                    &after,
                    &read_process(tid as u32, after.general[4], 1024),
                    &mut code,
                )
                && found.instruction == before.ip
            {
                in_hindsight.push(is_about_to_access(tid, &before, found));
            }
            request(libc::PTRACE_CONT, tid);
            std::thread::sleep(Duration::from_micros(100));
        }
        until_stopped(libc::PTRACE_INTERRUPT, tid).inspect(|_| request(libc::PTRACE_DETACH, tid));
        _ = child.kill().and_then(|()| child.wait());
        for (how, verdicts) in [("forward", verdicts), ("in hindsight", in_hindsight)] {
            let wrong = verdicts.iter().filter(|is_right| !**is_right).count();
            println!("{name}, {how}: {wrong} wrong of {}", verdicts.len());
            assert!(
                verdicts.len() >= 100 && wrong * 100 <= verdicts.len(),
                "{name}, {how}"
            );
        }
    }
}
