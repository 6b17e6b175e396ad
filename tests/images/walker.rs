//! A full walk gives the frames that were laid out.

use ljprof_core::event::{Marker, VmState};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{
    LuaFrame, MAX_DEPTH, NativeFrame, Outcome, RawFrame, Registers, Start,
};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::process::*;
use crate::program::*;
use crate::stack::Stack;

const UNKNOWN: RawFrame = RawFrame::Marker(Marker::Unknown);

/// With GC64 and without.
fn on_both(program: &Program, check: impl Fn(&mut Process, &mut Stack)) {
    for mut process in [true, false].map(Process::new) {
        let mut stack = process.run(program);
        check(&mut process, &mut stack);
    }
}

#[track_caller]
fn assert_walks(program: &Program, state: VmState) {
    on_both(program, |process, stack| {
        let start = stack.call_allocator(process);
        for natives in [true, false] {
            let (frames, Outcome { vm, state: found, .. }) = process.walk(start, natives);
            assert_eq!((frames, vm, found), (stack.truth(natives), Some(VM), state));
        }
    });
}

fn interrupted(registers: Registers, vm_base: u64, vm_pc: u64) -> Start {
    Start::Interrupted(NativeFrame::new(registers, true).with_vm_place(vm_base, vm_pc))
}

fn compiled(calls: &[Call]) -> Program {
    let mut program = Program::of(calls);
    program.is_compiled = true;
    program
}

#[test]
fn every_kind_of_link_is_followed() {
    let vararg = Call { varargs: Some(3), ..lua(1, 3) };
    let (metamethod, leaf) = (lua(2, METAMETHOD_LINE), lua(2, 2));
    for middle in [lua(1, 3), vararg, call(PCALL), metamethod, lua(1, FINALIZER_LINE)] {
        assert_walks(&Program::of(&[lua(0, 1), middle, leaf]), VmState::LuaFunction);
        assert_walks(&Program::of(&[lua(0, 1), middle, vararg, leaf]), VmState::LuaFunction);
    }
}

#[test]
fn the_leaf_can_be_a_builtin_or_a_c_function() {
    assert_walks(&Program::of(&[lua(0, 2), call(SORT)]), VmState::FastFunction);
    assert_walks(&Program::of(&[lua(0, 2), call(Function::C(1))]), VmState::CFunction);
}

#[test]
fn nested_calls_from_c_keep_their_order() {
    let (c, leaf) = (call(Function::C(0)), lua(2, 3));
    let calls = [lua(0, 1), c, lua(1, 2), call(SORT), c, lua(1, 1), call(FFI_CALL), leaf];
    assert_walks(&Program::of(&calls), VmState::LuaFunction);
}

#[test]
fn a_coroutine_lies_under_whoever_resumed_it() {
    let by_c = Action::Call(call(Function::C(0)));
    let program = Program::after(&[Action::Resume(2), by_c, Action::Resume(1)]);
    assert_eq!(program.calls.iter().map(|c| c.coroutine).collect::<Vec<_>>(), [0, 0, 2, 2, 1]);
    assert_walks(&program, VmState::LuaFunction);
}

#[test]
fn a_trace_is_found_with_or_without_its_lines() {
    for function in [WITH_LINES, WITH_LINES + 1] {
        let program = compiled(&[lua(2, 1), lua(function, 3)]);
        assert_walks(&program, VmState::Trace);
        on_both(&program, |process, stack| {
            let start = interrupted(stack.registers, 0, 0);
            assert_eq!(process.walk(start, true).0, stack.truth(true));
            // A side trace that has yet to write its number over its parent's.
            process.set_vmstate(3);
            assert_eq!(process.walk(start, true).0, stack.truth(true));
            // Its first instruction, which follows the last of its neighbour.
            process.set_vmstate(!0);
            let registers = Registers { pc: machine_code(function).start, ..stack.registers };
            assert_eq!(process.walk(interrupted(registers, 0, 0), true).0, stack.truth(true));
        });
    }
}

#[test]
fn an_interrupt_finds_the_interpreter_by_its_registers() {
    on_both(&Program::of(&[lua(0, 1), lua(1, 3), lua(2, 2)]), |process, stack| {
        let (truth, base, pc) = (stack.truth(true), stack.bases[2], process.pc(2, 2));
        let walk = |process: &Process, fp, vm_base, vm_pc| {
            let registers = Registers { fp, ..stack.registers };
            process.walk(interrupted(registers, vm_base, vm_pc), true).0
        };
        assert_eq!(walk(process, stack.thread, 0, 0), truth, "having saved its place");
        assert_eq!(walk(process, 0, 0, 0), [UNKNOWN], "the saved place may be stale");

        let saved_base = stack.thread + process.layout.objects.thread_base;
        process.image.put_reference(saved_base, stack.bases[0]);
        assert_eq!(walk(process, 0, base, pc), truth, "running");
        assert_eq!(walk(process, base, 0, pc), truth, "around a helper");
        let RawFrame::Lua(leaf) = truth[0] else { unreachable!() };
        let no_line = [&[RawFrame::Lua(LuaFrame { pc: 0, ..leaf })], &truth[1..]].concat();
        assert_eq!(walk(process, 0, base, 0), no_line, "with no place");

        process.image.put_reference(process.function_slot(base), 42);
        assert_eq!(walk(process, 0, base, process.pc(1, 3)), truth[1..], "returning a result");
    });
}

#[test]
fn an_interrupt_in_a_helper_finds_the_frame_that_called_it() {
    on_both(&Program::of(&[lua(0, 1), lua(1, 3)]), |process, stack| {
        let saved_base = stack.thread + process.layout.objects.thread_base;
        process.image.put_reference(saved_base, stack.bases[0]);
        stack.call_native(process, NATIVE.start + 0x3000);
        let registers =
            Registers { pc: NATIVE.start + 0x3000, fp: stack.bases[1], ..stack.registers };
        let start = interrupted(registers, 0, process.pc(1, 3));
        assert_eq!(process.walk(start, true).0, stack.truth(true));
    });
}

#[test]
fn the_collector_stands_for_its_native_frames() {
    on_both(&Program::of(&[lua(0, 1)]), |process, stack| {
        let truth = [vec![RawFrame::Marker(Marker::Collector)], stack.truth(true)].concat();
        stack.call_native(process, NATIVE.start + 0x3000);
        process.set_vmstate(!2);
        let start = stack.call_allocator(process);
        let (frames, outcome) = process.walk(start, true);
        assert_eq!((frames, outcome.state), (truth, VmState::Collector));
    });
}

#[test]
fn native_frames_that_cannot_be_unwound_are_a_marked_gap() {
    on_both(&Program::of(&[lua(0, 1), call(Function::C(0))]), |process, stack| {
        let truth = [vec![UNKNOWN], stack.truth(false)].concat();
        stack.call_native(process, NO_UNWIND_TABLE);
        let start = stack.call_allocator(process);
        assert_eq!(process.walk(start, false).0, truth);
    });
}

#[test]
fn a_stack_past_the_greatest_depth_keeps_its_leaf_end() {
    for depth in [MAX_DEPTH, MAX_DEPTH + 1] {
        let calls: Vec<_> = (0..depth as u64).map(|at| lua(at % 3, 1 + at % 4)).collect();
        on_both(&Program::of(&calls), |process, stack| {
            let mut truth = stack.truth(false)[..MAX_DEPTH].to_vec();
            truth.extend((depth > MAX_DEPTH).then_some(RawFrame::Marker(Marker::Truncated)));
            let start = stack.call_allocator(process);
            assert!(process.walk(start, false).0 == truth, "at a depth of {depth}");
        });
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_stack_is_walked_whole(gc64: bool, natives: bool, actions in any_actions(40)) {
        let mut process = Process::new(gc64);
        let mut stack = process.run(&Program::after(&actions));
        let start = stack.call_allocator(&mut process);
        prop_assert_eq!(process.walk(start, natives).0, stack.truth(natives));
    }

    #[test]
    fn a_broken_frame_ends_the_walk_under_unknown(
        gc64: bool,
        actions in any_actions(40),
        (frame, in_link, wild) in (any::<Index>(), any::<bool>(), 0x7000_0000..0x8000_0000_u64),
    ) {
        let mut process = Process::new(gc64);
        let mut program = Program::after(&actions);
        program.is_compiled = false;
        let mut stack = process.run(&program);
        let start = stack.call_allocator(&mut process);
        let base = *frame.get(&stack.bases);
        let slot = if in_link { process.link_slot(base) } else { process.function_slot(base) };
        process.image.put_reference(slot, wild);
        let (mut frames, _) = process.walk(start, true);
        prop_assert_eq!(frames.pop(), Some(UNKNOWN));
        prop_assert!(stack.truth(true).starts_with(&frames), "invented: {:?}", frames);
    }

    /// Such damage can leave a stack that is sound and false, but not one without a root.
    #[test]
    fn any_damage_leaves_a_walk_that_ends_at_a_root_or_says_why_not(
        gc64: bool,
        actions in any_actions(40),
        damage in prop::collection::vec(any::<(Index, Index, u8, u64)>(), 1..24),
    ) {
        let mut process = Process::new(gc64);
        let mut stack = process.run(&Program::after(&actions));
        let (registers, vm_base) = (stack.registers, stack.bases[stack.bases.len() - 1]);
        let called = stack.call_allocator(&mut process);
        let words = process.image.words();
        for (place, other, how, noise) in damage {
            let (address, other) = (*place.get(&words), *other.get(&words));
            let value = match how % 5 {
                0 => noise,
                1 => noise % 64,
                2 => !(noise % 64),
                3 => other,
                _ => process.u64(other).unwrap(),
            };
            process.image.put(address, 8, value);
            for start in [called, interrupted(registers, vm_base, value)] {
                let root = process.walk(start, true).0.pop();
                let is_root = matches!(root, Some(RawFrame::Native { .. } | RawFrame::Marker(_)));
                prop_assert!(is_root, "{:?}", root);
            }
        }
    }
}
