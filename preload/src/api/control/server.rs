//! Runs on threads of its own: one that listens, and one for each client, so that a slow client
//! holds up no other.

use crate::sources::snapshots;
use std::io;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ljprof_core::control::{Error, Request, Response, VERSION};
use nix::sys::socket::UnixAddr;

use super::socket::{self, Listener, SharedListener, Socket};
use super::{access, answer, stream};
use crate::pipeline::Companion;
use crate::sys::errno::describe;
use crate::sys::{background, descriptors, log};

const MOST_CLIENTS: usize = 16;
/// How long a client may take over its request.
const PATIENCE: Duration = Duration::from_secs(5);
/// A process that is out of descriptors or memory may not be for long.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    shared: &'static SharedListener,
    /// The present thread's.
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
enum State {
    #[default]
    Starting,
    Listening(UnixAddr),
    Stopped,
}

impl Server {
    pub fn new(shared: &'static SharedListener) -> Self {
        Self { shared, state: Arc::default() }
    }
}

impl Companion for Server {
    fn start(&mut self) {
        self.state = Arc::default();
        let (shared, state) = (self.shared, self.state.clone());
        let serve = move || listen(shared, &state).map_err(report);
        let _ = background::spawn("ljprof-control", serve).map_err(report);
    }

    fn stop(&mut self) {
        let before = std::mem::replace(&mut *lock(&self.state), State::Stopped);
        // Nothing else can wake a thread whose descriptors are its own.
        if let State::Listening(address) = before {
            socket::knock(&address);
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn report(error: io::Error) {
    let cause = describe(&error);
    log::warn!("`ljprof start` and `ljprof stop` cannot reach this process: {cause}");
}

fn listen(shared: &SharedListener, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let shared = (!descriptors::leave_host_table()).then_some(shared);
    let clients = Arc::new(());
    loop {
        let listener = Listener::bind(shared)?;
        match &mut *lock(state) {
            State::Stopped => return Ok(()),
            state => *state = State::Listening(listener.address),
        }
        while let Some(accepted) = listener.accept() {
            match accepted {
                _ if matches!(*lock(state), State::Stopped) => return Ok(()),
                Ok(client) => admit(client, &clients, state.clone()),
                Err(_) => std::thread::sleep(RETRY_PAUSE),
            }
        }
    }
}

/// Each client that is being served holds a reference to `clients`.
fn admit(client: Socket, clients: &Arc<()>, state: Arc<Mutex<State>>) {
    let refuse = |client: &Socket, reason| client.send(&Response::Refused(reason).encode());
    if let Err(reason) = client.peer().map_err(|e| describe(&e)).and_then(access::check) {
        return refuse(&client, reason);
    }
    if Arc::strong_count(clients) > MOST_CLIENTS {
        return refuse(&client, format!("it is busy with {MOST_CLIENTS} other requests"));
    }
    let client = Arc::new(client);
    let (served, seat) = (client.clone(), clients.clone());
    let spawned = background::spawn("ljprof-request", move || {
        let (_seat, _meter) = (seat, background::CpuMeter::default());
        serve(&served, &state);
    });
    if let Err(error) = spawned {
        refuse(&client, format!("it can start no thread: {}", describe(&error)));
    }
}

fn serve(client: &Socket, state: &Mutex<State>) {
    let response = match Request::read(client.reader(PATIENCE)) {
        Ok(Request::Heap { has_strings }) => match send_snapshot(client, has_strings) {
            Ok(()) => return,
            Err(reason) => Response::Refused(reason),
        },
        Ok(Request::Stream(variables)) => {
            match stream::serve(client, &variables, || matches!(*lock(state), State::Stopped)) {
                Ok(()) => return,
                Err(reason) => Response::Refused(reason),
            }
        }
        Ok(request) => answer::carry_out(request),
        Err(Error::Version(_)) => {
            Response::Refused(format!("it speaks version {VERSION} of the control protocol"))
        }
        Err(Error::Malformed) => Response::Refused("the request is malformed".into()),
        Err(Error::Io(_)) => return,
    };
    client.send(&response.encode());
}

fn send_snapshot(client: &Socket, has_strings: bool) -> Result<(), String> {
    if has_strings {
        access::check_secrets(client.peer().map_err(|error| describe(&error))?)?;
    }
    snapshots::take(has_strings, client.descriptor, || {
        let mut out = client;
        out.write_all(&Response::Snapshot.encode()).map(|()| out)
    })
}
