//! How captures are cut, and what is remembered of them.

use std::fs;
use std::io::Write;

use ljprof_core::event::{Event, Function, StackId, VmId};
use ljprof_core::labels::Label;
use rustix::process::Signal;

use super::{folder_with, push};
use crate::harness::made_up::{MadeUp, SECOND, now, working};
use crate::harness::pyroscope::{Mishap, Pyroscope};

fn seconds(server: &Pyroscope) -> Vec<i64> {
    server.stored("process_cpu").iter().map(|it| it.duration_nanos / SECOND as i64).collect()
}

#[test]
fn slices_adjoin_and_each_has_what_is_live_at_its_end() {
    let (server, folder) = (Pyroscope::start(), folder_with(working(7, 50)));
    push(folder.path(), &server).run().assert_said(&["sent 8 profiles", "1 capture"]);
    assert_eq!(seconds(&server), [14, 14, 14, 8]);
    let memory = server.stored("memory");
    assert!(
        memory.windows(2).all(|it| it[0].time_nanos + it[0].duration_nanos == it[1].time_nanos)
    );
    let sums: Vec<_> =
        memory.iter().map(|it| [it.total("alloc_space"), it.total("inuse_space")]).collect();
    assert_eq!(sums, [[1400, 1400], [1400, 2800], [1400, 4200], [800, 5000]]);
    assert_eq!(memory[0].labels["service_name"], "tarantool");
    assert_eq!(memory[0].samples[0].frames, ["work (app.lua:1)"]);
}

#[test]
fn nothing_is_sent_twice_under_another_name_or_in_a_copy() {
    let capture = working(7, 20);
    let (server, folder) = (Pyroscope::start(), folder_with(capture.clone()));
    fs::write(folder.path().join("short copy"), &capture[..capture.len() / 2]).unwrap();
    fs::write(folder.path().join("notes.txt"), "not a capture").unwrap();
    push(folder.path(), &server).run();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&capture).unwrap();
    fs::write(folder.path().join("app.ljprof.gz"), gzip.finish().unwrap()).unwrap();
    fs::remove_file(folder.path().join("app.ljprof")).unwrap();
    push(folder.path(), &server).run().assert_said(&["sent 0 profiles"]);
    assert_eq!((server.received(), server.total("process_cpu", "samples")), (4, 20));

    let other = Pyroscope::start();
    fs::remove_file(folder.path().join("short copy")).unwrap();
    push(folder.path(), &other).run();
    assert_eq!(other.total("process_cpu", "samples"), 20);
}

#[test]
fn a_file_that_grows_by_any_bytes_is_sent_whole() {
    let (capture, mut random) = (working(7, 40), fastrand::Rng::with_seed(1));
    let (server, folder) = (Pyroscope::start(), folder_with(Vec::new()));
    let mut file = fs::File::options().append(true).open(folder.path().join("app.ljprof")).unwrap();
    let mut rest = &capture[..];
    while !rest.is_empty() {
        file.write_all(rest.split_off(..random.usize(1..300).min(rest.len())).unwrap()).unwrap();
        push(folder.path(), &server).run();
    }
    assert_eq!(server.total("process_cpu", "samples"), 40);
    assert_eq!(server.total("memory", "alloc_space"), 4000);
    assert_eq!(server.stored("memory").last().unwrap().total("inuse_space"), 4000);
    assert_eq!(server.received(), 2 * seconds(&server).len());
}

#[test]
fn a_follower_finishes_a_deleted_file_and_tells_a_new_one_of_the_same_name() {
    let (first, second, third) = (working(7, 40), working(8, 30), working(9, 20));
    let (server, folder) = (Pyroscope::start(), folder_with(first[..first.len() / 2].into()));
    let path = folder.path().join("app.ljprof");
    let follower = push(folder.path(), &server).arg("--follow").spawn();
    let wait_for = |samples| {
        follower.wait_until("samples", |_| server.total("process_cpu", "samples") >= samples)
    };
    wait_for(15);
    push(folder.path(), &server).outcome().assert_said(&["another `ljprof push`"]);
    follower.signal(Signal::STOP);
    fs::File::options()
        .append(true)
        .open(&path)
        .unwrap()
        .write_all(&first[first.len() / 2..])
        .unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, second).unwrap();
    follower.signal(Signal::CONT);
    wait_for(70);
    fs::write(&path, third).unwrap();
    wait_for(90);
    follower.signal(Signal::TERM);
    assert!(follower.wait().status.success());
    assert_eq!(server.total("process_cpu", "samples"), 90);
}

#[test]
fn a_huge_slice_is_split_and_goes_on_after_a_failure() {
    let mut capture = MadeUp::new(7, now() - 60 * SECOND);
    let trunk =
        (0..40).fold(StackId::EMPTY, |below, depth| capture.call(below, &format!("trunk{depth}")));
    for leaf in 0..35_000 {
        let stack =
            capture.call(if leaf < 17_000 { StackId::EMPTY } else { trunk }, &format!("f{leaf}"));
        capture.sample(stack);
    }
    let deep =
        (0..3000).fold(StackId::EMPTY, |below, depth| capture.call(below, &format!("deep{depth}")));
    capture.sample(deep);
    let (server, folder) = (Pyroscope::start(), folder_with(capture.complete()));
    server
        .state()
        .mishaps
        .extend([Mishap::Answer(400, "", "not now"), Mishap::Answer(401, "", "")]);
    assert!(!push(folder.path(), &server).outcome().status.success());
    push(folder.path(), &server).run();
    assert_eq!(server.total("process_cpu", "samples"), 35_001);
    let samples = server.stored("process_cpu").into_iter().flat_map(|it| it.samples);
    let deepest = samples.max_by_key(|it| it.frames.len()).unwrap().frames;
    assert_eq!([&deepest[0], &deepest[999]], ["deep2999 (app.lua:1)", "[truncated]"]);
}

#[test]
fn a_programs_own_labels_are_made_fit() {
    let mut capture = MadeUp::new(7, now() - 60 * SECOND);
    let odd = ["1st", "__name__", "a.b", "a-b", "env", "pid", "service_name", "имя", "uri"]
        .map(String::from);
    let keys: std::collections::BTreeSet<_> =
        odd.into_iter().chain((0..40).map(|it| format!("k{it}"))).collect();
    let labels =
        keys.iter().map(|key| Label { key: key.as_bytes().into(), value: b"\xff\n"[..].into() });
    let stack = capture.call(StackId::EMPTY, "work");
    let stack = capture.frame(stack, Function::Labels(labels.collect()));
    capture.sample(stack);
    let (server, folder) = (Pyroscope::start(), folder_with(capture.complete()));
    push(folder.path(), &server).args(["--tag", "env = prod", "--tag", "k8s.pod=a=b"]).run();
    let profile = &server.stored("process_cpu")[0];
    assert_eq!([&profile.labels["env"], &profile.labels["k8s_pod"]], ["prod", "a=b"]);
    let labels = &profile.samples[0].labels;
    assert_eq!([&labels["uri"], &labels["a_b"], &labels["host"]], [r"\xff\n", r"\xff\n", "db1"]);
    assert!(!labels.contains_key("env") && !labels.contains_key("__name__"), "{labels:?}");
}

#[test]
fn a_closed_vm_is_live_no_more_and_a_silence_is_in_no_slice() {
    let mut capture = MadeUp::new(7, now() - 600 * SECOND);
    let stack = capture.call(StackId::EMPTY, "work");
    capture.work(stack, 0..5);
    capture.push(Event::VmClosed { vm: VmId(1) });
    capture.push(Event::Clock { nanos: 500 * SECOND });
    capture.sample(stack);
    let (server, folder) = (Pyroscope::start(), folder_with(capture.complete()));
    push(folder.path(), &server).run();
    let cpu = server.stored("process_cpu");
    assert_eq!(cpu[1].time_nanos - cpu[0].time_nanos, 500 * SECOND as i64);
    assert_eq!((seconds(&server), server.stored("memory").len()), (vec![5, 0], 1));
}

#[test]
fn a_damaged_file_is_sent_as_far_as_it_goes_and_holds_up_no_other() {
    let mut damaged = working(7, 40);
    let place = damaged.len() / 2;
    damaged[place] ^= 1;
    let (server, folder) = (Pyroscope::start(), folder_with(damaged));
    fs::write(folder.path().join("good.ljprof"), working(8, 10)).unwrap();
    let outcome = push(folder.path(), &server).outcome();
    outcome.assert_said(&["app.ljprof", "damaged"]);
    assert!(
        !outcome.status.success() && (25..35).contains(&server.total("process_cpu", "samples"))
    );
}
