//! All of nginx's work reaches the server once, whatever befalls the two ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use super::{HANDLER, push};
use crate::harness::made_up::{SECOND, now};
use crate::harness::nginx::Nginx;
use crate::harness::pyroscope::{Mishap, Pyroscope};
use crate::harness::{Host, assert_near, product};

test_on!([nginx]: totals_are_the_reports_through_a_reload_an_outage_and_a_kill);
fn totals_are_the_reports_through_a_reload_an_outage_and_a_kill(host: &Host) {
    let (server, real) = (Pyroscope::start(), std::env::var("LJTEST_PYROSCOPE").ok());
    server.state().relay = real.clone();
    let nginx = Nginx::start(host, HANDLER, "worker_processes 2;", |launch| {
        launch.through(Nginx::OPEN_FOLDER).env("LJPROF", "all")
    });
    let (folder, service) = (nginx.process.path(""), format!("shop{}", now()));
    let follow =
        push(&folder, &server).args(["--follow", "--service", &service, "--tag", "env=test"]);
    let workers = RefCell::new(BTreeSet::new());
    let serve_until = |what: &str, condition: &dyn Fn() -> bool| {
        nginx.process.wait_until(what, |_| {
            let response = nginx.get_path("/cart");
            workers.borrow_mut().insert(response.lines().last().unwrap().to_owned());
            std::thread::sleep(Duration::from_millis(30));
            condition()
        })
    };

    let first = follow.spawn();
    serve_until("a worker", &|| true);
    server.state().is_down = true;
    nginx.process.signal(Signal::HUP);
    serve_until("the outage to last", &|| server.asked() >= 4);
    assert!(first.stderr().contains("trying again"), "{}", first.stderr());
    server.state().mishaps.extend([Mishap::Answer(503, "", ""), Mishap::Silence]);
    server.state().is_down = false;
    serve_until("a request to be in flight", &|| !server.state().profiles.is_empty());
    drop(first);
    let second = follow.spawn();
    let is_of_a_living_worker = |pid: &String| {
        workers.borrow().contains(pid) && std::fs::exists(format!("/proc/{pid}")).unwrap()
    };
    serve_until("a slice of an open file", &|| {
        server
            .stored("process_cpu")
            .iter()
            .any(|it| is_of_a_living_worker(&it.samples[0].labels["pid"]))
    });
    serve_until("the next slice", &|| true);
    nginx.process.signal(Signal::QUIT);
    let _files = nginx.process.wait();
    second.signal(Signal::TERM);
    let second = second.wait();
    assert!(second.status.success(), "{second}");

    let received = server.state().profiles.clone();
    let stored = ["process_cpu", "memory", "wait", "malloc"].map(|name| server.stored(name));
    assert_eq!(received[0], received[1]);
    assert_eq!(received.len(), stored.iter().map(Vec::len).sum::<usize>() + 1);
    assert!(
        received
            .iter()
            .all(|it| it.labels["env"] == "test" && it.labels["service_name"] == service)
    );
    assert!(received.iter().all(|it| it.duration_nanos as u64 <= 17 * SECOND));

    let report = |flags: &[&str]| -> Value {
        let outcome = product::ljprof(&["report", "--json"]).args(flags).arg(&folder).run();
        serde_json::from_str(&outcome.stdout).unwrap()
    };
    let (whole, cart) = (report(&[]), report(&["--label", "uri=/cart"]));
    assert_eq!(whole["cpu"]["samples"], server.total("process_cpu", "samples"));
    let of_cart = stored[0].iter().map(|it| {
        it.total_where("samples", |it| it.labels.get("uri").is_some_and(|uri| uri == "/cart"))
    });
    assert_eq!(cart["cpu"]["samples"], of_cart.sum::<i64>());
    // Each profile is rounded to whole numbers.
    let rounding = received.len() as f64;
    let total = |metrics: &Value, metric: &str| {
        metrics["metrics"][metric]["total"].as_f64().filter(|&it| it > 0.0).expect(metric)
    };
    for (metrics, metric, name, sample_type, unit) in [
        (&whole, "cpu", "process_cpu", "cpu", 1000.0),
        (&whole, "wait", "wait", "delay", 1.0),
        (&whole, "alloc-bytes", "memory", "alloc_space", 1.0),
        (&whole, "alloc-count", "memory", "alloc_objects", 1.0),
        (&whole["other_heaps"]["malloc"], "alloc-bytes", "malloc", "alloc_space", 1.0),
    ] {
        assert_near(
            metric,
            server.total(name, sample_type) as f64 / unit,
            total(metrics, metric),
            rounding,
        );
    }
    let mut live = BTreeMap::new();
    for profile in &stored[1] {
        for [pid, vm] in profile
            .samples
            .iter()
            .map(|it| [&it.labels["pid"], &it.labels["vm"]])
            .collect::<BTreeSet<_>>()
        {
            live.insert([pid, vm], profile.total_where("inuse_space", |it| it.labels["vm"] == *vm));
        }
    }
    assert_near(
        "live at each VM's end",
        live.values().sum::<i64>() as f64,
        total(&whole, "live-bytes"),
        rounding,
    );

    if let Some(url) = real {
        assert_eq!(stored_by(&url, &service), server.total("process_cpu", "cpu"));
    }
}

/// The nanoseconds of CPU time that a real server has.
fn stored_by(url: &str, service: &str) -> i64 {
    // Its newer storage takes some seconds to show a profile.
    std::thread::sleep(Duration::from_secs(20));
    let query =
        format!("process_cpu:cpu:nanoseconds:cpu:nanoseconds{{service_name=\"{service}\"}}");
    let request =
        ureq::get(format!("{url}/pyroscope/render")).query("query", query).query("from", "now-1h");
    let text = request.call().unwrap().body_mut().read_to_string().unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["flamebearer"]["numTicks"].as_i64().expect(&text)
}
