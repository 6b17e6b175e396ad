//! Recordings of the whole process, in our own format.

mod live_blocks;
mod native_blocks;
mod resident;
mod spans;
mod subscriber;
mod thinning;

use ljprof_core::format::Encoder;
use ljprof_core::settings::Options;

use self::subscriber::CaptureSubscriber;
use super::plan::Plan;
use super::recording::Terms;
use super::sinks::{CaptureFiles, SharedLedger};

/// The one that the variables, the toggle signal and the `ljprof` command share.
pub const PROCESS_RECORDING: &str = "Process";

pub fn plan(terms: Terms, ledger: &SharedLedger) -> Plan {
    Plan {
        subscriber: Box::<CaptureSubscriber>::default(),
        format: Box::new(|meta| Box::new(Encoder::new(meta))),
        destination: Box::new(CaptureFiles::new(&terms.options, ledger.clone())),
        waits_for_lua: false,
        terms,
    }
}

pub fn process_plan(options: Options, ledger: &SharedLedger) -> Plan {
    plan(Terms { is_unattended: true, ..Terms::new(PROCESS_RECORDING, options, None) }, ledger)
}
