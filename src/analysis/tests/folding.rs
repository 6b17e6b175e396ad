//! More distinct stacks than a profile keeps.

use super::*;
use crate::stacks::Stacks;

const PATHS: u64 = 2000;
const WHOLE_STACKS: usize = 400;

fn lua(name: &str) -> Function {
    Function::Lua {
        name: name.as_bytes().into(),
        chunk: Text::default(),
        line: 1,
        marks: Default::default(),
    }
}

/// Each path goes from "a" or "b", by turns, through 30 random lines of `step` to `leaf` at a line
/// that is below `leaves`. It gets one sample and one block. The first comes again at the end.
fn read(leaves: u32, selection: Selection) -> Profile {
    let mut events = ["step", "leaf"].map(|name| Event::Function(Box::new(lua(name)))).to_vec();
    let (mut random, mut last) = (random_numbers(), B);
    for path in 0..PATHS {
        let mut parent = [A, B][path as usize % 2];
        let steps = (0..30).map(|_| (2, (random() * 4.0) as u32));
        for (function, position) in steps.chain([(3, path as u32 % leaves)]) {
            let frame = Frame { function: FunctionId(function), position, role: Role::Plain };
            events.push(Event::Stack { parent, frame });
            last.0 += 1;
            parent = last;
        }
        events.extend([sample(last, VmState::Trace, 1000), alloc(last, path * 64, 64)]);
    }
    events.push(sample(StackId(B.0 + 31), VmState::Trace, 1000));
    let mut builder = ProfileBuilder::new(0, selection, None);
    builder.limits.whole_stacks = WHOLE_STACKS;
    let meta = Meta { cpu_hz: Some(997), memory: Some(Interval::All), ..Meta::default() };
    assert!(builder.read(&mut file(meta, events)).1.is_none());
    builder.finish()
}

/// The CPU time of the stacks of this many frames, whose leaf is `leaf`.
fn at_depth(profile: &Profile, depth: usize, leaf: &Function) -> f64 {
    let stacks: &Stacks = &profile.stacks;
    let is_wanted = |stack| {
        let frames: Vec<_> = stacks.frames(stack).collect();
        frames.len() == depth && stacks.function(frames[0].function) == leaf
    };
    profile.weights(Metric::Cpu).filter(|it| is_wanted(it.0)).map(|it| it.1.value).sum()
}

#[test]
fn totals_stay_exact_and_leaves_stay_while_there_is_room() {
    let profile = read(5, Selection::default());
    let all = PATHS as f64 + 1.0;
    assert!(profile.stacks.nodes().len() <= WHOLE_STACKS * 3 / 2);
    assert_eq!(profile.total(Metric::Cpu).value, all);
    assert_eq!(profile.total(Metric::LiveBytes).value, 64.0 * PATHS as f64);
    let [whole, long, short] = [32, 9, 2].map(|depth| at_depth(&profile, depth, &lua("leaf")));
    assert!(whole > 10.0 && long > 10.0 && short > 10.0, "{whole} {long} {short}");
    assert_eq!(whole + long + short, all);
    assert_eq!(profile.folded(&[Metric::Cpu]), [long + short]);
}

#[test]
fn past_all_room_only_the_marker_is_left() {
    let profile = read(u32::MAX, Selection::default());
    assert!(profile.stacks.nodes().len() <= WHOLE_STACKS * 3 / 2);
    assert_eq!(profile.total(Metric::Cpu).value, PATHS as f64 + 1.0);
    assert!(at_depth(&profile, 1, &Function::Marker(Marker::Folded)) > 1000.0);
}

#[test]
fn filters_see_the_frames_that_are_folded_away() {
    let is_b = |function: &Function| *function == named("b");
    let profile = read(5, Selection { focus: Some(&is_b), ..Selection::default() });
    assert_eq!(profile.total(Metric::Cpu).value, PATHS as f64 / 2.0);
}
