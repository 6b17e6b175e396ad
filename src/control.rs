//! What the `ljprof` command and the library say to each other, over an abstract unix socket.
//!
//! A connection carries one request and one response. Each is a 32-bit little-endian length, and
//! then fields that end in NUL. The first is the version, and that much holds for every version.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use crate::budget::{Budget, Cost, Rates};
use crate::event::Interval;

/// It changes when a field changes its meaning. Fields can be added to a response's end without.
pub const VERSION: u64 = 1;
const LONGEST_MESSAGE: usize = 64 << 10;

/// The name that a process listens on, by the id that it has in its own pid namespace. If that name
/// is taken, it adds a dot and a random number.
pub fn socket_name(pid: u32) -> String {
    format!("ljprof.{pid}")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it speaks version {0} of the control protocol, not version {VERSION}")]
    Version(u64),
    #[error("its message is malformed")]
    Malformed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// With `LJPROF*` variables, which replace the process's own for this recording.
    Start(Vec<(String, OsString)>),
    /// As `Start`, for a recording beside the process's own. After `Done`, the rest of the connection
    /// is its capture, and it stops when the client ends its own half.
    Stream(Vec<(String, OsString)>),
    Stop,
    Rotate,
    Status,
    /// A snapshot of the heap, with the contents of strings or without.
    Heap {
        has_strings: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// It has started, stopped or rotated as asked.
    Done(Recording),
    /// It was recording, and still is.
    Running(Recording),
    /// It has never recorded.
    Idle,
    /// Its last recording has stopped, and waits for the disk.
    Finishing,
    /// Its last recording is complete.
    Stopped(Recording),
    /// Its last recording failed, for this reason.
    Failed(String),
    /// The request was not carried out, for this reason.
    Refused(String),
    /// The rest of the connection is the file.
    Snapshot,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording {
    /// Tells a process's recordings apart.
    pub id: u64,
    /// `None` until a file is open.
    pub path: Option<PathBuf>,
    pub hz: Option<u32>,
    pub memory: Option<Interval>,
    pub elapsed: Duration,
    pub duration: Option<Duration>,
    pub rotate: Option<Duration>,
    pub samples: u64,
    pub memory_events: u64,
    pub dropped_samples: u64,
    pub dropped_memory_events: u64,
    /// With the rates that it allows now, and the cost so far.
    pub budget: Option<(Budget, Rates, Cost)>,
    /// How many have been recorded, if they are.
    pub waits: Option<u64>,
    /// As `memory`, for the heaps outside Lua's.
    pub native: Option<Interval>,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Start(variables) | Self::Stream(variables) => {
                let kind = if matches!(self, Self::Start(_)) { "start" } else { "stream" };
                variables.iter().fold(Draft::new(kind), |draft, (name, value)| {
                    draft.field(name).field(value.as_bytes())
                })
            }
            Self::Stop => Draft::new("stop"),
            Self::Rotate => Draft::new("rotate"),
            Self::Status => Draft::new("status"),
            Self::Heap { has_strings } => {
                Draft::new("heap").field(u8::from(*has_strings).to_string())
            }
        }
        .seal()
    }

    pub fn read(source: impl Read) -> Result<Self, Error> {
        let mut fields = Fields::read(source)?;
        Ok(match &*fields.text()? {
            kind @ ("start" | "stream") => {
                let mut variables = Vec::new();
                while let Ok(name) = fields.text() {
                    variables.push((name, OsString::from_vec(fields.bytes()?)));
                }
                if kind == "start" { Self::Start(variables) } else { Self::Stream(variables) }
            }
            "stop" => Self::Stop,
            "rotate" => Self::Rotate,
            "status" => Self::Status,
            "heap" => Self::Heap { has_strings: fields.number()? != 0 },
            _ => return Err(Error::Malformed),
        })
    }
}

impl Response {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Done(recording) => recording.add_to(Draft::new("done")),
            Self::Running(recording) => recording.add_to(Draft::new("running")),
            Self::Idle => Draft::new("idle"),
            Self::Snapshot => Draft::new("snapshot"),
            Self::Finishing => Draft::new("finishing"),
            Self::Stopped(recording) => recording.add_to(Draft::new("stopped")),
            Self::Failed(reason) => Draft::new("failed").field(reason),
            Self::Refused(reason) => Draft::new("refused").field(reason),
        }
        .seal()
    }

    pub fn read(source: impl Read) -> Result<Self, Error> {
        let mut fields = Fields::read(source)?;
        Ok(match &*fields.text()? {
            "done" => Self::Done(Recording::take_from(&mut fields)?),
            "running" => Self::Running(Recording::take_from(&mut fields)?),
            "idle" => Self::Idle,
            "snapshot" => Self::Snapshot,
            "finishing" => Self::Finishing,
            "stopped" => Self::Stopped(Recording::take_from(&mut fields)?),
            "failed" => Self::Failed(fields.text()?),
            "refused" => Self::Refused(fields.text()?),
            _ => return Err(Error::Malformed),
        })
    }
}

impl Recording {
    fn add_to(&self, draft: Draft) -> Draft {
        let micros = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let numbers = [
            Some(self.id),
            self.hz.map(u64::from),
            self.memory.map(Interval::bytes),
            Some(micros(self.elapsed)),
            self.duration.map(micros),
            self.rotate.map(micros),
            Some(self.samples),
            Some(self.memory_events),
            Some(self.dropped_samples),
            Some(self.dropped_memory_events),
        ];
        let draft = draft.field(self.path.clone().unwrap_or_default().as_os_str().as_bytes());
        let budget = self.budget.map_or([None; 5], |(budget, rates, cost)| {
            let (hz, doublings) = (rates.cpu_hz.into(), rates.doublings.into());
            [budget.millionths.into(), hz, doublings, cost.nanos, cost.process_nanos].map(Some)
        });
        numbers
            .into_iter()
            .chain(budget)
            .chain([self.waits, self.native.map(Interval::bytes)])
            .fold(draft, |draft, number| {
                draft.field(number.map(|number| number.to_string()).unwrap_or_default())
            })
    }

    fn take_from(fields: &mut Fields) -> Result<Self, Error> {
        let path = fields.bytes()?;
        Ok(Self {
            path: (!path.is_empty()).then(|| OsString::from_vec(path).into()),
            id: fields.number()?,
            hz: fields.optional()?.map(u32::try_from).transpose().or(Err(Error::Malformed))?,
            memory: fields.optional()?.map(Interval::of_bytes),
            elapsed: Duration::from_micros(fields.number()?),
            duration: fields.optional()?.map(Duration::from_micros),
            rotate: fields.optional()?.map(Duration::from_micros),
            samples: fields.number()?,
            memory_events: fields.number()?,
            dropped_samples: fields.number()?,
            dropped_memory_events: fields.number()?,
            // A library of an earlier release sends none of these.
            budget: if fields.0.len() > 0 { take_budget(fields)? } else { None },
            waits: if fields.0.len() > 0 { fields.optional()? } else { None },
            native: if fields.0.len() > 0 {
                fields.optional()?.map(Interval::of_bytes)
            } else {
                None
            },
        })
    }
}

fn take_budget(fields: &mut Fields) -> Result<Option<(Budget, Rates, Cost)>, Error> {
    if fields.0.as_slice().first().is_some_and(Vec::is_empty) {
        fields.0.nth(4);
        return Ok(None);
    }
    Ok(Some((
        Budget { millionths: fields.small()? },
        Rates { cpu_hz: fields.small()?, doublings: fields.small()? },
        Cost { nanos: fields.number()?, process_nanos: fields.number()? },
    )))
}

struct Draft(Vec<u8>);

impl Draft {
    fn new(kind: &str) -> Self {
        Self(Vec::new()).field(VERSION.to_string()).field(kind)
    }

    fn field(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self.0.push(0);
        self
    }

    fn seal(self) -> Vec<u8> {
        [&(self.0.len() as u32).to_le_bytes()[..], &self.0].concat()
    }
}

struct Fields(std::vec::IntoIter<Vec<u8>>);

impl Fields {
    fn read(mut source: impl Read) -> Result<Self, Error> {
        let mut length = [0; 4];
        source.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > LONGEST_MESSAGE {
            return Err(Error::Malformed);
        }
        let mut message = vec![0; length];
        source.read_exact(&mut message)?;
        let fields = message.strip_suffix(b"\0").ok_or(Error::Malformed)?.split(|&byte| byte == 0);
        let mut fields = Self(fields.map(Vec::from).collect::<Vec<_>>().into_iter());
        match fields.number()? {
            VERSION => Ok(fields),
            other => Err(Error::Version(other)),
        }
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Error> {
        self.0.next().ok_or(Error::Malformed)
    }

    fn text(&mut self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into())
    }

    fn optional(&mut self) -> Result<Option<u64>, Error> {
        let text = self.text()?;
        (!text.is_empty()).then(|| text.parse().or(Err(Error::Malformed))).transpose()
    }

    fn number(&mut self) -> Result<u64, Error> {
        self.optional()?.ok_or(Error::Malformed)
    }

    fn small<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        self.number()?.try_into().or(Err(Error::Malformed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_back_as_they_were() {
        let odd = OsString::from_vec(b"/a b\n\xff".into());
        let start = Request::Start(vec![("LJPROF_OUT".into(), odd.clone())]);
        for request in [start, Request::Stop, Request::Rotate, Request::Status] {
            assert_eq!(Request::read(&*request.encode()).unwrap(), request);
        }
        let recording = Recording {
            id: 1,
            path: Some(odd.into()),
            hz: None,
            memory: Some(Interval::All),
            elapsed: Duration::from_millis(2),
            duration: None,
            rotate: Some(Duration::from_secs(3)),
            samples: 4,
            memory_events: 5,
            dropped_samples: 6,
            dropped_memory_events: 7,
            budget: None,
            waits: Some(13),
            native: Some(Interval::Mean(14)),
        };
        let (rates, cost) =
            (Rates { cpu_hz: 9, doublings: 10 }, Cost { nanos: 11, process_nanos: 12 });
        let budget = Some((Budget { millionths: 8 }, rates, cost));
        let budgeted = Response::Running(Recording { budget, ..recording.clone() });
        assert_eq!(Response::read(&*budgeted.encode()).unwrap(), budgeted);
        for response in [Response::Done(recording), Response::Idle, Response::Failed("x".into())] {
            assert_eq!(Response::read(&*response.encode()).unwrap(), response);
        }
    }

    #[test]
    fn bad_messages_are_told_apart() {
        let read = |bytes: &[u8]| Request::read(bytes).unwrap_err();
        assert!(matches!(read(b"\x07\0\0\x009\0stop\0"), Error::Version(9)));
        assert!(matches!(read(b"\x07\0\0\x001\0jump\0"), Error::Malformed));
        assert!(matches!(read(b"GET / HTTP/1.0"), Error::Malformed));
        assert!(matches!(read(b"\x07\0\0\x001\0st"), Error::Io(_)));
    }
}
