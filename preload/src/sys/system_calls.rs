//! Asks `/proc` which threads are blocked in a system call. That does not disturb them.

use std::io;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use ljprof_core::luajit::walk::Registers;

use super::{background, descriptors};

/// A new thread for each question would cost ten times as much. One that lingers holds up a change
/// of the host's privileges for this long.
const LINGERING: Duration = Duration::from_millis(30);

/// For each thread, where it has made the call, if it is in one. The kernel gives no frame pointer.
type Places = Vec<io::Result<Option<Registers>>>;

/// It reads on a thread that has descriptors of its own.
#[derive(Default)]
pub struct Asker(Option<(Sender<Vec<u32>>, Receiver<Places>)>);

impl Asker {
    pub fn places_of(&mut self, threads: Vec<u32>) -> Places {
        let ask = |asker: &Self| {
            let (questions, answers) = asker.0.as_ref()?;
            questions.send(threads.clone()).ok().and_then(|()| answers.recv().ok())
        };
        let places = ask(self).or_else(|| {
            let ((questions, asked), (answer, answers)) = (bounded(1), bounded(1));
            background::spawn("ljprof-helper", move || serve(&asked, &answer)).ok()?;
            self.0 = Some((questions, answers));
            ask(self)
        });
        places.unwrap_or_default()
    }
}

fn serve(questions: &Receiver<Vec<u32>>, answers: &Sender<Places>) {
    let mut meter = background::CpuMeter::default();
    descriptors::leave_host_table();
    let place = |thread| {
        std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).map(|it| parse(&it))
    };
    while let Ok(threads) = questions.recv_timeout(LINGERING) {
        let places = threads.into_iter().map(place).collect();
        meter.report();
        let _ = answers.send(places);
    }
}

/// The call's number and six arguments come first. A thread in no call has fewer fields.
fn parse(line: &str) -> Option<Registers> {
    let mut fields = line.split_whitespace().skip(7);
    let mut next = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    Some(Registers { sp: next()?, pc: next()?, fp: 0 })
}
