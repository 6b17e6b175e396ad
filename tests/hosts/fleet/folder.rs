//! `LJPROF_KEEP` and `LJPROF_MAX_FOLDER`.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use super::HANDLER;
use crate::harness::made_up::working;
use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, product, repository, serving};

fn open_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// A file is not counted if it has been deleted meanwhile, to make room for a later one.
fn bytes_of(folder: &Path, program: &str) -> u64 {
    let names = names(folder).into_iter().filter(|name| name.starts_with(program));
    let size = |name: &String| folder.join(name).metadata().map_or(0, |it| it.len());
    let sizes: Vec<_> = names.map(|name| (size(&name), name)).collect();
    sizes.iter().filter(|(_, name)| folder.join(name).exists()).map(|(bytes, _)| bytes).sum()
}

fn make_old(path: &Path) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(3 * 3600))
        .unwrap();
}

fn recording(host: &Host, folder: &Path) -> Launch {
    serving(host, "obey").env("LJPROF_START", "now").env("LJPROF_OUT", folder)
}

test_on!([nginx]: a_hundred_reloads_stay_within_the_limit);
fn a_hundred_reloads_stay_within_the_limit(host: &Host) {
    const LIMIT: u64 = 96 << 10;
    let (folder, foreign) = (open_folder(), vec![b'x'; 2 * LIMIT as usize]);
    let folder = folder.path();
    for name in ["access.log", "foreign.ljprof"] {
        fs::write(folder.join(name), &foreign).unwrap();
        make_old(&folder.join(name));
    }
    let nginx = Nginx::start(host, HANDLER, "worker_processes 2;", |launch| {
        let launch = launch.through(Nginx::OPEN_FOLDER).env("LJPROF_OUT", folder);
        launch.env("LJPROF_MAX_FOLDER", LIMIT.to_string()).env("LJPROF_ROTATE", "1h")
    });
    let (worker, largest) =
        (|| nginx.get().lines().last().unwrap().parse::<u32>().unwrap(), Cell::new(0));
    let children = format!("/proc/{0}/task/{0}/children", nginx.process.pid());
    for _ in 0..100 {
        worker();
        let old = fs::read_to_string(&children).unwrap();
        nginx.process.signal(Signal::HUP);
        nginx.process.wait_until("new workers", |_| {
            largest.set(largest.get().max(bytes_of(folder, "nginx")));
            let now = fs::read_to_string(&children).unwrap();
            !now.is_empty()
                && !now.split_whitespace().any(|pid| old.split_whitespace().any(|it| it == pid))
        });
    }
    let last = worker();
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    assert!(!outcome.stderr.contains("stopped"), "{outcome}");
    let begun = outcome.stderr.matches("recording to").count();
    println!(
        "{} of {begun} files are left; at most {} bytes",
        names(folder).len() - 2,
        largest.get()
    );
    assert!(
        (LIMIT / 2..=LIMIT).contains(&largest.get().max(bytes_of(folder, "nginx"))),
        "{largest:?}"
    );
    assert!(
        names(folder).len() < begun / 2
            && folder.join(format!("nginx-{last}-0001.ljprof")).exists()
    );
    assert!(
        ["access.log", "foreign.ljprof"]
            .iter()
            .all(|name| fs::read(folder.join(name)).unwrap() == foreign)
    );
    product::ljprof(&["report"]).arg(folder).run();
}

test_on!([luajit]: only_finished_captures_are_deleted_for_their_age);
fn only_finished_captures_are_deleted_for_their_age(host: &Host) {
    let (folder, elsewhere) = (open_folder(), open_folder());
    let at = |name: &str| folder.path().join(name);
    let living = recording(host, &at("living.ljprof")).ready();
    let killed = recording(host, &at("killed.ljprof")).ready();
    for (process, name) in [(&living, "living.ljprof"), (&killed, "killed.ljprof")] {
        process.wait_until("its description", |_| at(name).metadata().is_ok_and(|it| it.len() > 0));
    }
    drop(killed);
    living.signal(Signal::STOP);
    fs::create_dir(at("inner.ljprof")).unwrap();
    let target = elsewhere.path().join("target.ljprof");
    for path in [
        at("old.ljprof"),
        at("fresh.ljprof"),
        at("saved.bak"),
        at("inner.ljprof/old.ljprof"),
        target.clone(),
    ] {
        fs::write(path, working(7, 3)).unwrap();
    }
    symlink(&target, at("link.ljprof")).unwrap();
    fs::write(at("text.ljprof"), "not a capture").unwrap();
    fs::copy(repository("tests/samples/v2.ljheap"), at("snapshot.ljprof")).unwrap();
    let others = names(folder.path()).into_iter().filter(|name| name != "fresh.ljprof");
    others.chain(["inner.ljprof/old.ljprof".into()]).for_each(|name| make_old(&at(&name)));
    rustix::fs::mkfifoat(rustix::fs::CWD, at("pipe.ljprof"), rustix::fs::Mode::RWXU).unwrap();

    let before = names(folder.path());
    host.command()
        .args(["-e", "return"])
        .env("LJPROF_OUT", at("new.ljprof"))
        .env("LJPROF_KEEP", "2h")
        .run();
    let after = names(folder.path());
    let gone: Vec<_> = before.iter().filter(|name| !after.contains(name)).collect();
    assert_eq!(gone, ["killed.ljprof", "old.ljprof"]);
    assert!(target.exists() && at("inner.ljprof/old.ljprof").exists() && at("new.ljprof").exists());
}

test_on!([luajit]: busy_processes_share_the_limit_and_record_on);
fn busy_processes_share_the_limit_and_record_on(host: &Host) {
    // It must hold what all four can have written before their files end.
    const LIMIT: u64 = 1 << 20;
    let (folder, largest) = (open_folder(), Cell::new(0));
    let launch = recording(host, folder.path()).env("LJPROF_MAX_FOLDER", LIMIT.to_string());
    let launch = launch.env("LJPROF_ROTATE", "1h").env("LJPROF_MEM_INTERVAL", "2k");
    let processes = [(); 4].map(|()| launch.ready());
    processes.iter().for_each(|it| it.send_order("while true do churn(1000) end"));
    for process in &processes {
        process.wait_until("several files", |process| {
            largest.set(largest.get().max(bytes_of(folder.path(), "luajit")));
            process.stderr().matches("wrote").count() >= 4 || process.stderr().contains("stopped")
        });
    }
    processes.iter().for_each(|it| assert!(!it.stderr().contains("stopped"), "{}", it.stderr()));
    assert!((LIMIT / 2..=LIMIT).contains(&largest.get()), "{largest:?}");
}

test_on!([luajit]: with_no_rotation_a_full_folder_ends_the_recording);
fn with_no_rotation_a_full_folder_ends_the_recording(host: &Host) {
    let folder = open_folder();
    let launch = recording(host, folder.path()).env("LJPROF_MAX_FOLDER", "128k");
    let process = launch.env("LJPROF_MEM_INTERVAL", "1k").ready();
    process.send_order("while true do churn(1000) end");
    process.wait_for_message("LJPROF_MAX_FOLDER", 1);
    assert!((64 << 10..=128 << 10).contains(&bytes_of(folder.path(), "luajit")));
    assert!(!process.has_ended());
}
