//! A walk that meets the VM between two states, or in another thread's, invents nothing.

use ljprof_core::event::{Marker, VmState};
use ljprof_core::luajit::arch::caller_by_code;
use ljprof_core::luajit::walk::{NativeFrame, RawFrame, Registers, Start};

use crate::process::*;
use crate::program::*;

const CODE: u64 = INTERPRETER.start + 0x100;
/// `sub rsp, 40`, `add rsp, 40` and `call rax`.
const GROW: [u8; 4] = [0x48, 0x83, 0xec, 0x28];
const SHRINK: [u8; 4] = [0x48, 0x83, 0xc4, 0x28];
const CALL: [u8; 2] = [0xff, 0xd0];

fn put_code(process: &mut Process, address: u64, parts: &[&[u8]]) {
    for (at, byte) in (address..).zip(parts.concat().into_iter().chain([0xcc; 16])) {
        process.image.put(at, 1, byte.into());
    }
}

fn running(pc: u64, sp: u64) -> NativeFrame {
    NativeFrame::new(Registers { pc, sp, fp: 0 }, true)
}

#[test]
fn each_instruction_that_leaves_a_c_frame_has_the_callers_stack() {
    for mut process in [true, false].map(Process::new) {
        let calls = [lua(0, 1), call(Function::C(0)), lua(1, 2)];
        let inner = process.run(&Program::of(&calls)).cframe;
        // The call has ended, and what it left on the stacks is still there.
        let stack = process.run(&Program::of(&calls[..2]));
        put_code(&mut process, CODE, &[&SHRINK, &[0x41, 0x5e, 0x41, 0x5f, 0x5b, 0x5d, 0xc3]]);
        let RawFrame::Native { address } = stack.truth(true)[0] else { unreachable!() };
        let truth =
            [&[RawFrame::Native { address: address + 1 }], &stack.truth(true)[1..]].concat();
        for (offset, freed) in [(0, 0), (4, 40), (6, 48), (8, 56), (9, 64), (10, 72)] {
            let frame = running(CODE + offset, inner + freed).with_vm_place(stack.bases[1], 0);
            assert_eq!(process.walk(Start::Interrupted(frame), true).0, truth, "at {offset}");
        }
    }
}

#[test]
fn a_function_is_followed_out_of_its_loop_but_not_into_the_next() {
    let (mut process, sp, returns_to) = (Process::new(true), 0x7ff0_0000_0008, NATIVE.start + 8);
    put_code(&mut process, NATIVE.start, &[&[0x90; 6], &CALL]);
    process.image.put(sp, 8, returns_to);
    let caller = |process: &Process| {
        caller_by_code(process, &running(CODE, sp)).map(|it| (it.registers.pc, it.registers.sp))
    };
    // `je` leaves the loop, and `jmp` repeats it.
    put_code(&mut process, CODE, &[&GROW, &CALL, &[0x74, 2, 0xeb, 0xfa], &SHRINK, &[0xc3]]);
    assert_eq!(caller(&process), Some((returns_to, sp + 8)));

    // The call never returns, and an old return address lies where the next function's would.
    process.image.put(sp - 40, 8, returns_to);
    put_code(&mut process, CODE, &[&GROW, &CALL, &[0xc3]]);
    assert_eq!(caller(&process), None);
}

#[test]
fn the_collector_of_a_shared_vm_shows_only_on_its_own_thread() {
    for gc64 in [true, false] {
        for (is_shared, leaf, running_coroutine, is_own) in [
            (true, IN_LUAJIT, 0, true),
            (true, IN_LUAJIT, 1, false),
            (true, NATIVE.start + 0x3000, 0, false),
            // Before the other thread's first sample.
            (false, IN_LUAJIT, 0, true),
            (false, NATIVE.start + 0x3000, 0, false),
        ] {
            let mut process = Process { is_shared, ..Process::new(gc64) };
            let mut stack = process.run(&Program::of(&[lua(0, 1), call(Function::C(0))]));
            stack.call_native(&mut process, leaf);
            process.set_vmstate(!2);
            let current = process.global() + process.layout.global.current_thread;
            let thread = process.thread(running_coroutine);
            process.image.put_reference(current, thread);
            let start = Start::Interrupted(running(leaf, stack.registers.sp));
            let (frames, outcome) = process.walk(start, true);
            if is_own {
                assert_eq!(frames[0], RawFrame::Marker(Marker::Collector));
            } else {
                assert_eq!((frames, outcome.state), (stack.truth(true), VmState::CFunction));
            }
        }
    }
}
