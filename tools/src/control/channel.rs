//! Finds the socket that a process listens on, and puts a request to it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use ljprof_core::control::{Error, Recording, Request, Response, socket_name};
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};

use super::process::Process;
use crate::text::plain;

/// The library itself gives up on a disk after 30 seconds.
const ANSWER_PATIENCE: Duration = Duration::from_secs(40);
/// A process that has our threads is about to listen.
const LISTEN_PATIENCE: Duration = Duration::from_secs(3);
/// One that has the library alone may be just starting them.
const THREAD_PATIENCE: Duration = Duration::from_millis(300);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A refusal is an error.
pub fn ask(pid: u32, request: &Request) -> Result<Response> {
    match converse(pid, request, ANSWER_PATIENCE)?.0 {
        Response::Refused(reason) => bail!("{}", plain(reason.as_bytes())),
        response => Ok(response),
    }
}

/// The file, or `None` if the library is from before there were snapshots.
pub fn snapshot(pid: u32, has_strings: bool) -> Result<Option<Vec<u8>>> {
    const PATIENCE: Duration = Duration::from_secs(900);
    match converse(pid, &Request::Heap { has_strings }, PATIENCE)? {
        (Response::Snapshot, mut stream) => {
            let mut file = Vec::new();
            stream.read_to_end(&mut file).map_err(|error| explain(error.into()))?;
            Ok(Some(file))
        }
        (Response::Refused(reason), _) if reason != "the request is malformed" => {
            bail!("{}", plain(reason.as_bytes()))
        }
        _ => Ok(None),
    }
}

/// Starts a recording whose capture is the rest of the connection.
pub fn stream(pid: u32, variables: Vec<(String, OsString)>) -> Result<(Recording, UnixStream)> {
    match converse(pid, &Request::Stream(variables), ANSWER_PATIENCE)? {
        (Response::Done(recording), stream) => {
            Ok((recording, stream.set_read_timeout(None).map(|()| stream)?))
        }
        (Response::Refused(reason), _) if reason != "the request is malformed" => {
            bail!("{}", plain(reason.as_bytes()))
        }
        _ => bail!("its library is from an earlier release, and has only one recording at a time"),
    }
}

fn converse(pid: u32, request: &Request, patience: Duration) -> Result<(Response, UnixStream)> {
    let began = Instant::now();
    loop {
        let process = Process::find(pid)?;
        let may_retry = began.elapsed() < LISTEN_PATIENCE;
        match connect(&process)?
            .map(|stream| exchange(&stream, request, patience).map(|it| (it, stream)))
        {
            Some(Ok(response)) => return Ok(response),
            // The request was never read: the host has closed the listener, and there is a new one.
            Some(Err(Error::Io(error)))
                if error.kind() == ErrorKind::ConnectionReset && may_retry => {}
            Some(Err(error)) => return Err(explain(error)),
            None if !process.has_our_threads() => {
                if began.elapsed() > THREAD_PATIENCE || process.has_library() != Some(true) {
                    return Err(process.explain_silence());
                }
            }
            None if may_retry => {}
            None if process.shares_our_network().is_none() => bail!(
                "its control socket is out of reach, perhaps in another network namespace; \
                 run ljprof as root"
            ),
            None => bail!(
                "ljprof runs in it, but has no control socket; its log says why, and the toggle \
                 signal still works"
            ),
        }
        std::thread::sleep(RETRY_PAUSE);
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Io(error) if error.kind() == ErrorKind::WouldBlock => {
            anyhow!("it does not answer; is it stopped, or held by a debugger?")
        }
        Error::Io(error) => anyhow!(error).context("it hung up before it answered"),
        Error::Version(_) => anyhow!("{error}; use the ljprof that came with its libljprof.so"),
        Error::Malformed => error.into(),
    }
}

fn exchange(
    mut stream: &UnixStream,
    request: &Request,
    patience: Duration,
) -> Result<Response, Error> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(ANSWER_PATIENCE))?;
    // A process that refuses us hangs up without reading, and its reason is still to be read.
    let is_sent = stream.write_all(&request.encode()).is_ok();
    match Response::read(stream) {
        Err(Error::Io(_)) if !is_sent => Err(Error::Io(ErrorKind::ConnectionReset.into())),
        response => response,
    }
}

fn connect(process: &Process) -> Result<Option<UnixStream>> {
    let stream = search(process).context("cannot make a socket")?;
    if stream.is_some() || process.shares_our_network() != Some(false) || !process.has_our_threads()
    {
        return Ok(stream);
    }
    // An abstract name belongs to a network namespace, which one thread can enter alone.
    let visit = || {
        setns(File::open(process.file("ns/net"))?.as_fd(), CloneFlags::CLONE_NEWNET)?;
        search(process)
    };
    let visited = std::thread::scope(|scope| scope.spawn(visit).join());
    visited.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(
        "it has a network namespace of its own, so run ljprof as root or inside its container",
    )
}

fn search(process: &Process) -> io::Result<Option<UnixStream>> {
    let usual = socket_name(process.inner_pid);
    if let Some(stream) = connect_to(&usual, process.pid)? {
        return Ok(Some(stream));
    }
    let listing = fs::read(process.file("net/unix")).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let prefix = format!(" @{usual}.");
    let mut suffixes = listing.lines().filter_map(|line| Some(line.split_once(&prefix)?.1));
    let other = |suffix| connect_to(&format!("{usual}.{suffix}"), process.pid).transpose();
    suffixes.find_map(other).transpose()
}

/// Anyone can listen on any name, so only a socket that `pid` itself has opened counts.
fn connect_to(name: &str, pid: u32) -> io::Result<Option<UnixStream>> {
    // A stranger that never accepts must not hold us up.
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    let peer = UnixAddr::new_abstract(name.as_bytes())
        .and_then(|address| socket::connect(std::os::fd::AsRawFd::as_raw_fd(&stream), &address))
        .and_then(|()| socket::getsockopt(&stream, socket::sockopt::PeerCredentials));
    Ok(peer.is_ok_and(|peer| peer.pid() as u32 == pid).then(|| stream.into()))
}
