//! nginx's requests.

use rustix::process::Signal;

use super::{groups_of, has, rows, sum};
use crate::harness::nginx::Nginx;
use crate::harness::{Capture, Host, assert_near};

const HANDLERS: &str = r#"
    access_by_lua_block { if ngx.var.uri == "/labelled" then require("ljprof").label("tenant", "acme") end }
    header_filter_by_lua_block {
      local function make() return #string.rep("x", 1e5 + math.random(1e4)) end
      local function in_filter() return (make()) end
      if ngx.var.uri == "/labelled" then in_filter() end
    }"#;

/// The capture of a worker that has served these paths. One request is left waiting.
fn serve(host: &Host, interval: &str, paths: &[&str]) -> Capture {
    let script = "tests/hosts/lua/latency/dispatcher.lua";
    let nginx = Nginx::with_handlers(host, script, ["", HANDLERS], |launch| {
        launch.through(Nginx::OPEN_FOLDER).env("LJPROF", "all").env("LJPROF_MEM_INTERVAL", interval)
    });
    let _waiting = nginx.ask("/forever");
    for path in paths {
        let response = nginx.get_path(path);
        assert!(response.starts_with("HTTP/1.1 20"), "{response}{}", nginx.process.stderr());
    }
    nginx.process.signal(Signal::TERM);
    let outcome = nginx.process.wait();
    assert!(!outcome.stderr.contains("not recorded"), "{outcome}");
    let is_worker =
        |capture: &Capture| capture.json_report()["recordings"][0]["pid"] != outcome.pid;
    outcome.captures().into_iter().find(is_worker).unwrap()
}

test_on!([nginx]: uris_behind_one_dispatcher_split_by_their_cost);
fn uris_behind_one_dispatcher_split_by_their_cost(host: &Host) {
    let capture = serve(host, "32k", &["/one?user=1", "/three", "/six?user=2"].repeat(250));
    let cpu = capture.folded_with(&["--group-by", "uri,phase", "--focus", "^work "]);
    for (uri, share) in [("uri=/one", 10.0), ("uri=/three", 30.0), ("uri=/six", 60.0)] {
        let part =
            cpu.sum(|stack| stack.frames[0].text == uri && stack.frames[1].text == "phase=content");
        assert_near(uri, 100.0 * part / cpu.total(), share, 3.0);
    }
}

test_on!([nginx]: only_what_waits_is_a_wait_and_none_is_endless);
fn only_what_waits_is_a_wait_and_none_is_endless(host: &Host) {
    let capture =
        serve(host, "32k", &["/exit", "/killed", "/generator", "/backend", "/backend", "/stall"]);
    let waits = rows(&capture, "waits");
    let backend = waits.iter().find(|row| has(row, "ask_backend")).unwrap();
    assert_eq!(
        (&backend["count"], &backend["requests"][0]["labels"]["uri"]),
        (&2.into(), &"/backend".into())
    );
    assert!(sum(&waits, "ask_backend", "total_us") >= sum(&waits, "slow", "total_us"));
    assert!(sum(&waits, "slow", "total_us") > 390e3);
    assert_eq!([sum(&waits, "doomed", "count"), sum(&waits, "doomed", "open")], [2.0, 0.0]);
    assert!(sum(&waits, "doomed", "total_us") < sum(&waits, "killed", "total_us"));
    assert_eq!([sum(&waits, "generator", "count"), sum(&waits, "exit", "count")], [0.0, 1.0]);
    assert_eq!(waits.iter().map(|row| row["open"].as_u64().unwrap()).sum::<u64>(), 1);
    assert_eq!(sum(&waits, "forever", "open"), 1.0);

    let stalls = rows(&capture, "stalls");
    let stall = stalls.iter().find(|stall| stall["labels"]["uri"] == "/stall").unwrap();
    assert!(
        stall["kind"] == "cpu"
            && has(stall, "work")
            && stall["duration_us"].as_u64() > Some(180_000)
    );
}

test_on!([nginx]: labels_last_for_a_request_and_no_longer);
fn labels_last_for_a_request_and_no_longer(host: &Host) {
    let capture = serve(host, "all", &["/labelled", "/plain"].repeat(10));
    let groups = |function| groups_of(&capture, "uri,phase,tenant,part", function);
    assert_eq!(groups("in_light_thread"), ["uri=/labelled phase=content tenant=acme part=child"]);
    assert_eq!(groups("in_filter"), ["uri=/labelled phase=header_filter tenant=acme part=[none]"]);
    assert_eq!(groups("innocent"), ["uri=/plain phase=content tenant=[none] part=[none]"]);
}
