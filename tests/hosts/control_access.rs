//! Who reaches the control socket, and what cannot take it away.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use ljprof_core::control::{Response, socket_name};

use crate::control::assert_fails;
use crate::harness::{Host, Launch, Process, cc, copy_program, product, serving};

fn address(process: &Process) -> SocketAddr {
    SocketAddr::from_abstract_name(socket_name(process.pid().as_raw_pid() as u32)).unwrap()
}

/// Says aloud that the test is skipped, if `command` does not work here.
pub fn is_allowed(command: &[&str]) -> bool {
    let works = Launch::new("true").bare().through(command).outcome().status.success();
    if !works {
        let _ = writeln!(std::io::stderr(), "SKIPPED: `{}` needs root", command.join(" "));
    }
    works
}

test_on!([luajit]: only_the_same_user_or_root_is_admitted);
fn only_the_same_user_or_root_is_admitted(host: &Host) {
    if !is_allowed(&["setpriv", "--reuid=4001"]) {
        return;
    }
    let public = tempfile::tempdir().unwrap();
    fs::set_permissions(public.path(), Permissions::from_mode(0o755)).unwrap();
    copy_program(&product::executable(), &public.path().join("ljprof"));
    let process = serving(host, "obey").ready();
    fs::set_permissions(process.path(".."), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(process.path(""), Permissions::from_mode(0o777)).unwrap();
    let start_as = |user: &str| {
        let launch = Launch::new(public.path().join("ljprof")).bare();
        launch.args(["start", &process.pid().to_string()]).through(["setpriv", "--reuid", user])
    };

    assert_fails(start_as("4001"), &["permission denied: only root"]);
    process.order("assert(C.setresuid(4001, 4001, 0) == 0)");
    assert_fails(start_as("4001"), &["permission denied", "can change its user"]);
    process.order("assert(C.setresuid(4001, 4001, 4001) == 0)");
    assert_fails(start_as("4002"), &["permission denied: only user 4001 or root"]);
    assert_eq!(process.status()["state"], "idle");
    start_as("4001").run();
    process.finish_file("stop").assert_complete();
}

test_on!([luajit]: a_taken_name_is_not_trusted_and_control_still_works);
fn a_taken_name_is_not_trusted_and_control_still_works(host: &Host) {
    let wait_then_run = ["sh", "-c", "until [ -e go ]; do sleep 0.01; done; exec \"$@\"", "sh"];
    let process = serving(host, "sleep").through(wait_then_run).spawn();
    let squatter = UnixListener::bind_addr(&address(&process)).unwrap();
    fs::write(process.path("go"), "").unwrap();
    process.wait_until("the script", |process| process.stdout() == "ready\n");

    process.ljprof(&["start"]).run();
    process.finish_file("stop").assert_complete();
    assert_eq!(squatter.accept().unwrap().0.read(&mut [0]).unwrap(), 0, "it was sent a request");
}

test_on!([luajit]: a_silent_or_mistaken_client_holds_up_no_other);
fn a_silent_or_mistaken_client_holds_up_no_other(host: &Host) {
    let process = serving(host, "sleep").ready();
    process.status();
    let connect = || UnixStream::connect_addr(&address(&process)).unwrap();
    let (_silent, mut slow) = (connect(), connect());
    slow.write_all(b"\x09\0\0\x001\0sta").unwrap();
    for (request, cause) in [(&b"\x02\0\0\x009\0"[..], "version 1"), (b"hello", "malformed")] {
        let mut client = connect();
        client.write_all(request).unwrap();
        let response = Response::read(client).unwrap();
        assert!(matches!(&response, Response::Refused(why) if why.contains(cause)), "{response:?}");
    }
    assert_eq!(process.status()["state"], "idle");
    slow.write_all(b"tus\0").unwrap();
    assert_eq!(Response::read(slow).unwrap(), Response::Idle);
}

test_on!([luajit]: control_outlives_the_hosts_descriptors);
fn control_outlives_the_hosts_descriptors(host: &Host) {
    let own_table = serving(host, "obey");
    let shared_table = own_table.clone().through([cc::program("refuse_close_range", &[])]);
    for (launch, is_shared) in [(own_table, false), (shared_table, true)] {
        let process = launch.ready();
        process.status();
        let descriptor = |number| fs::read_link(format!("/proc/{}/fd/{number}", process.pid()));
        assert_eq!(descriptor(900).is_ok(), is_shared);
        process.order(
            "for fd = 3, 1000 do C.close(fd) end
            local own = C.open('own', 66, 384)
            for fd = 900, 909 do assert(C.dup2(own, fd) == fd) end",
        );
        process.ljprof(&["start"]).run();
        process.finish_file("stop").assert_complete();
        (900..910).for_each(|number| assert_eq!(descriptor(number).unwrap(), process.path("own")));
        assert_eq!(fs::read(process.path("own")).unwrap(), b"");
    }
}

test_on!([luajit]: a_container_is_controlled_from_outside);
fn a_container_is_controlled_from_outside(host: &Host) {
    let container = ["unshare", "--pid", "--net", "--mount", "--fork"];
    if !is_allowed(&container) {
        return;
    }
    let private_folder = ["sh", "-c", "mkdir out && mount -t tmpfs none out && exec \"$@\"", "sh"];
    let launch = serving(host, "sleep").env("LJPROF_OUT", "out/%p.ljprof");
    let outside = launch.through(private_folder).through(container).ready();
    outside
        .wait_until("the VM", |it| it.ljprof(&["start", "--children"]).outcome().status.success());
    let path = outside.ljprof(&["stop", "--children"]).run().stdout;
    assert!(path.starts_with("/proc/") && path.ends_with("/out/1.ljprof\n"), "{path}");
    outside.capture_at(path.trim_end()).assert_complete();
}
