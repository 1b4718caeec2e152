//! Each case is a few bytes of machine code, stopped at one of its instructions.
//!
//! The *culprit* is the instruction that ran just before the stop. An access is *stalled* if it is
//! the culprit's or was under way, and *upcoming* if it was found by emulating the code ahead.

use super::{CodeReader, FunctionLayout, LocatedFunction, Recovered, Registers, recover};
use iced_x86::Register;
use std::rc::Rc;

const START: u64 = 0x1000;
const RAX: u64 = 0xa000;
const RCX: u64 = 3;
const RSI: u64 = 0x5_0000;
const RDI: u64 = 0xd_0000;

/// One function, which lies at `START`.
struct Snippet(&'static [u8]);

impl CodeReader for Snippet {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let offset = address.wrapping_sub(START) as usize;
        let rest = self.0.get(offset..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }

    fn function(&mut self, _: u64) -> Option<LocatedFunction> {
        Some(LocatedFunction {
            start: START,
            layout: Rc::new(FunctionLayout::decode(self.0)),
        })
    }
}

fn stopped_at(offset: u64, code: &'static [u8]) -> Recovered {
    let mut registers = Registers {
        ip: START + offset,
        thread_pointer: Some(0xf000),
        ..Registers::default()
    };
    registers.general[Register::RAX.number()] = RAX;
    registers.general[Register::RCX.number()] = RCX;
    registers.general[Register::RSI.number()] = RSI;
    registers.general[Register::RDI.number()] = RDI;
    recover(&registers, &[], &mut Snippet(code))
}

/// The parts of a recovered access that most cases check.
#[derive(Debug, PartialEq)]
struct AccessOutline {
    address: u64,
    write: bool,
    stalled: bool,
}

fn access(offset: u64, code: &'static [u8]) -> AccessOutline {
    match stopped_at(offset, code) {
        Recovered::Access(found) => AccessOutline {
            address: found.address,
            write: found.write,
            stalled: found.stalled,
        },
        other => panic!("{other:?}"),
    }
}

fn stalled_load(address: u64) -> AccessOutline {
    AccessOutline {
        address,
        write: false,
        stalled: true,
    }
}

fn stalled_store(address: u64) -> AccessOutline {
    AccessOutline {
        write: true,
        ..stalled_load(address)
    }
}

fn upcoming_load(address: u64) -> AccessOutline {
    AccessOutline {
        stalled: false,
        ..stalled_load(address)
    }
}

#[track_caller]
fn assert_is_only_the_base(recovered: Recovered, base: u64) {
    let Recovered::Access(found) = recovered else {
        panic!("{recovered:?}");
    };
    assert_eq!(found.address, base);
    assert!(!found.is_exact);
}

#[test]
fn the_instruction_before_the_pointer_is_the_culprit() {
    // mov rdx, [rdi+rcx*8]; mov rbx, [rsi]
    assert_eq!(
        access(4, b"\x48\x8b\x14\xcf\x48\x8b\x1e"),
        stalled_load(RDI + RCX * 8)
    );
}

#[test]
fn a_pointer_chase_is_followed_to_its_own_next_load() {
    // top: mov rax, [rax]; add rdx, [rsi]; dec rcx; jnz top
    assert_eq!(
        access(3, b"\x48\x8b\x00\x48\x03\x16\x48\xff\xc9\x75\xf5"),
        stalled_load(RAX)
    );
}

#[test]
fn a_destroyed_address_with_no_next_execution_is_not_guessed() {
    // mov rax, [rax]; mov rdx, [rsi]; ret
    assert_eq!(
        stopped_at(3, b"\x48\x8b\x00\x48\x8b\x16\xc3"),
        Recovered::Nothing
    );
}

#[test]
fn running_forward_emulates_flags_and_widths() {
    // nop; sub ecx, 4; jb over; mov rdx, [rsi]; over: mov rdx, [rdi+rcx]
    assert_eq!(
        access(1, b"\x90\x83\xe9\x04\x72\x03\x48\x8b\x16\x48\x8b\x14\x0f"),
        upcoming_load(RDI + 0xffff_ffff)
    );
}

#[test]
fn a_load_that_is_stored_back_is_a_write() {
    // mov rdx, [rdi]; inc rdx; mov [rdi], rdx
    assert_eq!(
        access(3, b"\x48\x8b\x17\x48\xff\xc2\x48\x89\x17"),
        stalled_store(RDI)
    );
}

#[test]
fn vector_operands_have_addresses() {
    // movaps xmm0, [rsi]; nop
    assert_eq!(access(3, b"\x0f\x28\x06\x90"), stalled_load(RSI));
    // vmovdqu [rdi+32], ymm0; nop
    assert_eq!(
        access(5, b"\xc5\xfe\x7f\x47\x20\x90"),
        stalled_store(RDI + 32)
    );
    // vaddpd zmm0{k1}, zmm0, [rsi+128], whose displacement is stored divided by 64; nop
    assert_eq!(
        access(7, b"\x62\xf1\xfd\x49\x58\x46\x02\x90"),
        stalled_load(RSI + 128)
    );
}

#[test]
fn a_gather_gives_its_base_and_says_so() {
    // vgatherqpd zmm0{k1}, [rdi+zmm1*8]
    let found = stopped_at(0, b"\x62\xf2\xfd\x49\x93\x04\xcf");
    assert_is_only_the_base(found, RDI);
}

#[test]
fn string_prefetch_and_thread_local_accesses_count() {
    // rep stosb
    assert_eq!(access(0, b"\xf3\xaa"), stalled_store(RDI));
    // prefetcht0 [rsi]; nop
    assert_eq!(access(3, b"\x0f\x18\x0e\x90"), stalled_load(RSI));
    // mov rdx, fs:[0x28]; nop
    assert_eq!(
        access(9, b"\x64\x48\x8b\x14\x25\x28\x00\x00\x00\x90"),
        stalled_load(0xf028)
    );
}

#[test]
fn a_finished_string_instruction_gives_the_start_of_its_last_element() {
    // rep stosb; nop
    assert_eq!(access(2, b"\xf3\xaa\x90"), stalled_store(RDI - 1));
    // rep stosd; nop
    assert_eq!(access(2, b"\xf3\xab\x90"), stalled_store(RDI - 4));
    // rep stosq; nop
    assert_eq!(access(3, b"\xf3\x48\xab\x90"), stalled_store(RDI - 8));
    // lodsq; nop
    assert_eq!(access(2, b"\x48\xad\x90"), stalled_load(RSI - 8));
}

#[test]
fn spinning_and_system_calls_are_waiting() {
    // pause; mov rdx, [rsi]
    assert_eq!(
        stopped_at(2, b"\xf3\x90\x48\x8b\x16"),
        Recovered::Spinning(RSI)
    );
    // syscall; mov rdx, [rsi]
    assert_eq!(stopped_at(2, b"\x0f\x05\x48\x8b\x16"), Recovered::Waiting);
}

#[test]
fn a_loop_that_touches_no_memory_gives_nothing() {
    // top: inc rax; jmp top
    assert_eq!(stopped_at(3, b"\x48\xff\xc0\xeb\xfb"), Recovered::Nothing);
}

#[test]
fn a_destroyed_address_is_worked_out_again_from_the_instructions_before() {
    // lea rax, [rdi+rcx]; mov rax, [rax+8]; ret
    assert_eq!(
        access(8, b"\x48\x8d\x04\x0f\x48\x8b\x40\x08\xc3"),
        stalled_load(RDI + RCX + 8)
    );
}

#[test]
fn a_destroyed_address_is_taken_from_a_copy_that_is_still_whole() {
    // mov rsi, rax; mov rax, [rax+8]; ret
    assert_eq!(
        access(7, b"\x48\x89\xc6\x48\x8b\x40\x08\xc3"),
        stalled_load(RSI + 8)
    );
    // mov esi, eax; mov rax, [rax+8]; ret
    assert_eq!(
        stopped_at(6, b"\x89\xc6\x48\x8b\x40\x08\xc3"),
        Recovered::Nothing
    );
    // mov rsi, rax; mov rsi, [rdi]; mov rax, [rax+8]; ret
    assert_eq!(
        stopped_at(10, b"\x48\x89\xc6\x48\x8b\x37\x48\x8b\x40\x08\xc3"),
        Recovered::Nothing
    );
}

#[test]
fn a_signed_division_rounds_towards_zero() {
    // nop; neg rax; cqo; idiv rcx; mov rbx, [rdi+rdx]
    assert_eq!(
        access(1, b"\x90\x48\xf7\xd8\x48\x99\x48\xf7\xf9\x48\x8b\x1c\x17"),
        upcoming_load(RDI - RAX % RCX)
    );
    // nop; neg ecx; cdq; idiv ecx; cdqe; mov rbx, [rdi+rax]
    assert_eq!(
        access(1, b"\x90\xf7\xd9\x99\xf7\xf9\x48\x98\x48\x8b\x1c\x07"),
        upcoming_load(RDI - RAX / RCX)
    );
}

#[test]
fn a_lost_index_leaves_the_array_but_no_offset() {
    // mov eax, [rdi+rax*4]; ret
    let found = stopped_at(3, b"\x8b\x04\x87\xc3");
    assert_is_only_the_base(found, RDI);
}

/// Returns unoptimised code that has just loaded a field through a copy of its first argument, and
/// then runs `rest`.
fn after_load_through_spilled_argument(rest: &[u8]) -> Recovered {
    // push rbp; mov rbp, rsp; mov [rbp-24], rdi; mov rax, [rbp-24]; mov [rbp-16], rax
    let opening = b"\x55\x48\x89\xe5\x48\x89\x7d\xe8\x48\x8b\x45\xe8\x48\x89\x45\xf0";
    // top: mov rax, [rbp-16]; mov rax, [rax+8]
    let load = b"\x48\x8b\x45\xf0\x48\x8b\x40\x08";
    // jmp top
    let back = [0xeb, 0u8.wrapping_sub((load.len() + rest.len() + 2) as u8)];
    let code = [opening, &load[..], rest, &back].concat();
    stopped_at((opening.len() + load.len()) as u64, code.leak())
}

#[test]
fn an_argument_that_is_spilled_below_the_stack_pointer_is_still_in_its_register() {
    let Recovered::Access(found) = after_load_through_spilled_argument(b"\x90") else {
        panic!("there is no address");
    };
    assert_eq!(found.address, RDI + 8);
    assert!(found.stalled && found.is_exact);
}

#[test]
fn a_spilled_argument_is_not_trusted_if_anything_could_change_it() {
    for (what, rest) in [
        ("inc edi", &b"\xff\xc7"[..]),
        ("mov [rbp-12], edx", b"\x89\x55\xf4"),
        ("lea rdx, [rbp-16]", b"\x48\x8d\x55\xf0"),
        ("mov rdx, rbp", b"\x48\x89\xea"),
        ("call rdx", b"\xff\xd2"),
    ] {
        if let Recovered::Access(found) = after_load_through_spilled_argument(rest) {
            assert_ne!(found.address, RDI + 8, "{what}");
        }
    }
}
