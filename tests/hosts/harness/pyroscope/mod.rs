//! A stand-in for Pyroscope, on loopback.

mod messages;
mod rules;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};

pub use rules::Profile;

pub const METHOD: &str = "/push.v1.PusherService/Push";

#[derive(Clone, Copy)]
pub enum Mishap {
    /// A status line's code, the lines of some headers, and a body.
    Answer(u16, &'static str, &'static str),
    HangUp,
    /// It takes the profile, and never says so.
    Silence,
}

#[derive(Default)]
pub struct State {
    pub profiles: Vec<Profile>,
    /// The target and the headers of every request.
    pub requests: Vec<(String, BTreeMap<String, String>)>,
    /// What befalls the next requests.
    pub mishaps: VecDeque<Mishap>,
    pub is_down: bool,
    /// A real server, which has to take each request too.
    pub relay: Option<String>,
}

pub struct Pyroscope {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Pyroscope {
    pub fn start() -> Self {
        Self::listen(None)
    }

    pub fn listen(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, tls) = (state.clone(), tls.clone());
                std::thread::spawn(move || match tls.map(rustls::ServerConnection::new) {
                    Some(session) => {
                        serve(rustls::StreamOwned::new(session.unwrap(), stream), &state)
                    }
                    None => serve(stream, &state),
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn asked(&self) -> usize {
        self.state().requests.len()
    }

    pub fn received(&self) -> usize {
        self.state().profiles.len()
    }

    /// As the server does, it keeps one of those with the same labels and time.
    pub fn stored(&self, name: &str) -> Vec<Profile> {
        let profiles =
            self.state().profiles.clone().into_iter().filter(|it| it.labels["__name__"] == name);
        let key = |it: &Profile| {
            (it.samples[0].labels["pid"].clone(), it.time_nanos / 1_000_000, it.labels.clone())
        };
        profiles.map(|it| (key(&it), it)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn total(&self, name: &str, sample_type: &str) -> i64 {
        self.stored(name).iter().map(|it| it.total(sample_type)).sum()
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (target, headers, body) = read_request(&mut stream)?;
        let mut state = state.lock().unwrap();
        state.requests.push((target.clone(), headers.clone()));
        let mishap = if state.is_down { Some(Mishap::HangUp) } else { state.mishaps.pop_front() };
        let (status, lines, text) = match mishap {
            Some(Mishap::HangUp) => return Ok(()),
            Some(Mishap::Answer(status, lines, text)) => (status, lines, text.into()),
            _ if !target.ends_with(METHOD) => (404, "", "404 page not found".into()),
            _ if headers["content-type"] != "application/proto" => (415, "", String::new()),
            _ => match rules::admit(&body).and_then(|it| relay(&state, &body).map(|()| it)) {
                Ok(profiles) => {
                    state.profiles.extend(profiles);
                    (200, "Content-Type: application/proto\r\n", String::new())
                }
                Err(message) => (
                    400,
                    "",
                    serde_json::json!({ "code": "invalid_argument", "message": message })
                        .to_string(),
                ),
            },
        };
        drop(state);
        if !matches!(mishap, Some(Mishap::Silence)) {
            let response = format!(
                "HTTP/1.1 {status} X\r\n{lines}Content-Length: {}\r\n\r\n{text}",
                text.len()
            );
            stream.get_mut().write_all(response.as_bytes())?;
        }
    }
}

fn read_request(
    stream: &mut impl BufRead,
) -> io::Result<(String, BTreeMap<String, String>, Vec<u8>)> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut room = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut room);
    request.parse(&head).map_err(io::Error::other)?;
    let pair = |it: &httparse::Header| {
        (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into_owned())
    };
    let headers: BTreeMap<_, _> = request.headers.iter().map(pair).collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    stream.read_exact(&mut body)?;
    Ok((request.path.unwrap().into(), headers, body))
}

fn relay(state: &State, body: &[u8]) -> Result<(), String> {
    let Some(url) = &state.relay else { return Ok(()) };
    let answer = ureq::post(format!("{url}{METHOD}")).content_type("application/proto").send(body);
    answer.map(drop).map_err(|error| format!("{url}: {error}"))
}
