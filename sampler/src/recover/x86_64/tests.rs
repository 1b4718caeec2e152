//! Each case is a few bytes of machine code, stopped at one of its instructions.

use super::*;
use std::rc::Rc;

const START: u64 = 0x1000;
const RAX: u64 = 0xa000;
const RCX: u64 = 3;
const RSI: u64 = 0x5_0000;
const RDI: u64 = 0xd_0000;

struct Snippet(&'static [u8]);

impl Code for Snippet {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let rest = self
            .0
            .get(address.wrapping_sub(START) as usize..)
            .unwrap_or_default();
        buffer
            .iter_mut()
            .zip(rest)
            .map(|(to, from)| *to = *from)
            .count()
    }

    fn function(&mut self, _: u64) -> Option<(u64, Rc<Function>)> {
        Some((START, Rc::new(Function::decode(self.0))))
    }
}

fn stopped_at(offset: u64, code: &'static [u8]) -> Recovered {
    let mut registers = Registers {
        ip: START + offset,
        thread_pointer: Some(0xf000),
        ..Registers::default()
    };
    [
        registers.general[0],
        registers.general[1],
        registers.general[6],
        registers.general[7],
    ] = [RAX, RCX, RSI, RDI];
    recover(&registers, &[], &mut Snippet(code))
}

/// The address, whether it is written, and whether the thread had stalled on it.
fn access(offset: u64, code: &'static [u8]) -> (u64, bool, bool) {
    match stopped_at(offset, code) {
        Recovered::Access(found) => (found.address, found.write, found.stalled),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_instruction_before_the_pointer_is_the_culprit() {
    // mov rdx, [rdi+rcx*8]; mov rbx, [rsi]
    assert_eq!(
        access(4, b"\x48\x8b\x14\xcf\x48\x8b\x1e"),
        (RDI + RCX * 8, false, true)
    );
}

#[test]
fn a_pointer_chase_is_followed_to_its_own_next_load() {
    // top: mov rax, [rax]; add rdx, [rsi]; dec rcx; jnz top
    assert_eq!(
        access(3, b"\x48\x8b\x00\x48\x03\x16\x48\xff\xc9\x75\xf5"),
        (RAX, false, true)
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
        (RDI + 0xffff_ffff, false, false)
    );
}

#[test]
fn a_load_that_is_stored_back_is_a_write() {
    // mov rdx, [rdi]; inc rdx; mov [rdi], rdx
    assert_eq!(
        access(3, b"\x48\x8b\x17\x48\xff\xc2\x48\x89\x17"),
        (RDI, true, true)
    );
}

#[test]
fn vector_operands_have_addresses() {
    // movaps xmm0, [rsi]; nop
    assert_eq!(access(3, b"\x0f\x28\x06\x90"), (RSI, false, true));
    // vmovdqu [rdi+32], ymm0; nop
    assert_eq!(
        access(5, b"\xc5\xfe\x7f\x47\x20\x90"),
        (RDI + 32, true, true)
    );
    // vaddpd zmm0{k1}, zmm0, [rsi+128], whose displacement is stored divided by 64; nop
    assert_eq!(
        access(7, b"\x62\xf1\xfd\x49\x58\x46\x02\x90"),
        (RSI + 128, false, true)
    );
}

#[test]
fn a_gather_gives_its_base_and_says_so() {
    // vgatherqpd zmm0{k1}, [rdi+zmm1*8]
    let found = stopped_at(0, b"\x62\xf2\xfd\x49\x93\x04\xcf");
    assert!(
        matches!(
            found,
            Recovered::Access(Found {
                address: RDI,
                is_exact: false,
                ..
            })
        ),
        "{found:?}"
    );
}

#[test]
fn string_prefetch_and_thread_local_accesses_count() {
    // rep stosb
    assert_eq!(access(0, b"\xf3\xaa"), (RDI, true, true));
    // prefetcht0 [rsi]; nop
    assert_eq!(access(3, b"\x0f\x18\x0e\x90"), (RSI, false, true));
    // mov rdx, fs:[0x28]; nop
    assert_eq!(
        access(9, b"\x64\x48\x8b\x14\x25\x28\x00\x00\x00\x90"),
        (0xf028, false, true)
    );
}

#[test]
fn spinning_and_system_calls_are_waiting() {
    // pause; mov rdx, [rsi]
    assert_eq!(stopped_at(2, b"\xf3\x90\x48\x8b\x16"), Recovered::Waiting);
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
        (RDI + RCX + 8, false, true)
    );
}

#[test]
fn a_lost_index_leaves_the_array_but_no_offset() {
    // mov eax, [rdi+rax*4]; ret
    let found = stopped_at(3, b"\x8b\x04\x87\xc3");
    assert!(
        matches!(
            found,
            Recovered::Access(Found {
                address: RDI,
                is_exact: false,
                ..
            })
        ),
        "{found:?}"
    );
}
