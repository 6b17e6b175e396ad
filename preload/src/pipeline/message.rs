//! What other threads send to the pipeline's.

use crossbeam_channel::Sender;
use ljprof_core::event::VmId;
use ljprof_core::luajit::heap::GcState;
use ljprof_core::snapshot::Origins;

use super::plan::Plan;
use super::sinks::Report;
use super::source::News;
use super::status::Answer;

/// An answer that nobody waits for any longer is dropped.
pub type Reply<T> = Sender<T>;

pub type Restart = Box<dyn FnOnce() + Send>;

pub enum Message {
    News(News),
    VmClosing {
        vm: VmId,
        last_look: Option<GcState>,
        reply: Reply<()>,
    },
    /// The waits that have not ended are to be reported as far as they go.
    OpenWaits(Reply<()>),
    Origins(Reply<Origins>),
    /// From the writer of the recording with this number.
    Written(u64, Report),
    Request(Request, Reply<Answer>),
    /// From a thread that cannot reach the host's stderr.
    Log(String),
    /// The thread is to end, and to answer with what starts it again.
    Pause(Reply<Restart>),
    Exit(Reply<()>),
}

/// Each names a recording.
pub enum Request {
    Start(Box<Plan>),
    Stop(&'static str),
    Rotate(&'static str),
    Status(&'static str),
    Previous(&'static str),
}
