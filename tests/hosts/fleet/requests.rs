//! Credentials, proxies, TLS, and what the server can answer.

use std::sync::Arc;

use ljprof_core::event::StackId;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{folder_with, push};
use crate::harness::made_up::{MadeUp, SECOND, now, working};
use crate::harness::pyroscope::{METHOD, Mishap, Pyroscope};
use crate::harness::{Launch, product};

fn push_to(url: &str) -> Launch {
    product::ljprof(&["push", ".", "--to", url]).file("app.ljprof", working(7, 5))
}

#[test]
fn credentials_come_from_the_environment_or_a_file_and_are_never_shown() {
    let server = Pyroscope::start();
    let (plain, basic) = (push_to(&server.url()), "Basic YW5uOnNAY3JldA==");
    for (launch, expected) in [
        (plain.clone().env("LJPROF_PUSH_USER", "ann").env("LJPROF_PUSH_PASSWORD", "s@cret"), basic),
        (
            plain
                .clone()
                .args(["--user", "ann", "--password-file", "key"])
                .file("key", "s@cret\r\n"),
            basic,
        ),
        (push_to(&format!("http://ann:s%40cret@{}/", server.address)), basic),
        (plain.clone().env("LJPROF_PUSH_TOKEN", "s@cret\n"), "Bearer s@cret"),
        (
            plain.clone().args(["--token-file", "key"]).file("key", "\u{feff}s@cret\n"),
            "Bearer s@cret",
        ),
    ] {
        let outcome = launch.args(["--tenant", "team-a"]).run();
        let (_, headers) = server.state().requests.pop().unwrap();
        assert_eq!([&headers["authorization"], &headers["x-scope-orgid"]], [expected, "team-a"]);
        assert!(!outcome.stderr.contains("cret"), "{outcome}");
    }
}

#[test]
fn wrong_usage_sends_nothing() {
    let server = Pyroscope::start();
    let plain = push_to(&server.url());
    for (launch, cause) in [
        (product::ljprof(&["push", "."]), "--to"),
        (push_to("ftp://ann:secret@127.0.0.1"), "--to takes"),
        (push_to("http://127.0.0.1:port"), "--to takes"),
        (push_to(&server.address.to_string()).env("LJPROF_PUSH_TOKEN", "secret"), "https://"),
        (plain.clone().args(["--user", "ann"]), "needs --password-file"),
        (plain.clone().args(["--token-file", "missing"]), "missing"),
        (plain.clone().args(["--tag", "prod"]), "KEY=VALUE"),
        (plain.clone().args(["--state", "notes"]).file("notes", "mine"), "notes"),
        (plain.clone().args(["--state", "app.ljprof"]), "not a file in which"),
    ] {
        let outcome = launch.outcome();
        assert!(!outcome.status.success() && outcome.stderr.contains(cause), "{outcome}");
        assert!(!outcome.stderr.contains("secret"), "{outcome}");
    }
    assert_eq!(server.asked(), 0);
}

#[test]
fn an_address_can_be_typed_in_several_ways() {
    let server = Pyroscope::start();
    for url in [
        format!(" {} ", server.address),
        server.url() + "/",
        server.url() + METHOD,
        server.url() + "/ingest",
    ] {
        push_to(&url).run();
        assert_eq!(server.state().requests.pop().unwrap().0, METHOD);
    }
    push_to(&(server.url() + "/behind/")).run();
    assert_eq!(server.state().requests.pop().unwrap().0, format!("/behind{METHOD}"));
}

#[test]
fn a_proxy_is_used_unless_it_is_excluded() {
    let (server, proxy) = (Pyroscope::start(), Pyroscope::start());
    let plain = push_to(&server.url());
    plain.clone().args(["--proxy", &proxy.url()]).run();
    plain.clone().env("http_proxy", proxy.url()).run();
    assert_eq!(proxy.state().requests[0].0, server.url() + METHOD);
    assert_eq!([&proxy, &server].map(|it| it.asked()), [4, 0]);
    plain.env("http_proxy", proxy.url()).env("no_proxy", "127.0.0.1").run();
    assert_eq!([&proxy, &server].map(|it| it.asked()), [4, 2]);
}

#[test]
fn a_certificate_has_to_be_trusted() {
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let [files, other] =
        [(); 2].map(|()| Launch::new("openssl").bare().args(words.split_whitespace()).run());
    let chain = vec![CertificateDer::from_pem_file(files.path("cert")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(files.path("key")).unwrap();
    #[allow(deprecated, reason = "the command has these ciphers")]
    let tls = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::ring::default_provider(),
    ));
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let server = Pyroscope::listen(Some(Arc::new(tls.unwrap())));
    let launch = push_to(&format!("https://{}", server.address));
    let refused = launch.clone().env("SSL_CERT_FILE", other.path("cert")).outcome();
    refused.assert_said(&["certificate"]);
    assert!(
        !refused.stderr.contains("trying again") && server.state().requests.is_empty(),
        "{refused}"
    );
    launch.env("SSL_CERT_FILE", files.path("cert")).run();
    assert_eq!(server.total("process_cpu", "samples"), 5);
}

#[test]
fn passing_failures_are_outlasted() {
    let server = Pyroscope::start();
    let slow_down = Mishap::Answer(429, "Retry-After: 1\r\n", "rate limit");
    server.state().mishaps.extend([slow_down, Mishap::HangUp, Mishap::Answer(502, "", "")]);
    let outcome = push_to(&server.url()).run();
    outcome.assert_said(&["429", "rate limit", "trying again"]);
    assert_eq!((server.asked(), server.total("process_cpu", "samples")), (5, 5));
}

#[test]
fn a_refusal_has_the_servers_words_and_loses_nothing() {
    let words = r#"{"code":"invalid_argument","message":"bad \u001b[2Jlabel"}"#;
    for (mishap, cause, sent) in [
        (Mishap::Answer(400, "", words), r"bad \x1b[2Jlabel", 3),
        (Mishap::Answer(401, "", "no org id\n"), "401 Unauthorized: no org id", 0),
        (Mishap::Answer(308, "Location: /elsewhere\r\n", ""), "/elsewhere", 0),
        (Mishap::Answer(200, "Content-Type: text/html\r\n", "<p>Log in"), "a web page", 0),
        (Mishap::Answer(500, "", "out of disk"), "out of disk", 0),
    ] {
        let (server, folder) = (Pyroscope::start(), folder_with(working(7, 20)));
        server.state().mishaps.push_back(mishap);
        let outcome = push(folder.path(), &server).args(["--retry-for", "0"]).outcome();
        outcome.assert_said(&[cause]);
        assert_eq!((outcome.status.code(), server.received()), (Some(1), sent));
        push(folder.path(), &server).run();
        assert_eq!((server.received(), server.total("process_cpu", "samples")), (4, 20));
    }
}

#[test]
fn what_is_too_old_for_the_server_is_said_once() {
    let mut capture = MadeUp::new(7, now() - 7200 * SECOND);
    let stack = capture.call(StackId::EMPTY, "work");
    capture.work(stack, 0..5);
    let (server, folder) = (Pyroscope::start(), folder_with(capture.complete()));
    push(folder.path(), &server).args(["--since", "-1h"]).run().assert_said(&["sent 0"]);
    let outcome = push(folder.path(), &server).outcome();
    outcome.assert_said(&["ingestion window"]);
    outcome.assert_said(&["2 refused", "over an hour old"]);
    push(folder.path(), &server).run();
    assert_eq!(server.asked(), 2);
}
