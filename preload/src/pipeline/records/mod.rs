//! Carries raw records from a host's thread to the pipeline's, through a ring of 64-bit words.
//!
//! Each ring has a current stack, which records edit and which events refer to. A function is
//! described once, into a numbered slot, while it is sure to be alive.

mod allowance;
mod label_sets;
mod labelled;
mod names;
mod natives;
mod reader;
mod record;
mod wire;
mod writer;

use std::io;

pub use self::allowance::Standing;
pub use self::names::Names;
pub use self::natives::Whereabouts;
pub use self::reader::RecordReader;
pub use self::record::{CpuTick, NativeBlock, Record, Sampled, SampledThread, Span, SpanKind};
pub use self::wire::{SLOT_BITS, SLOTS};
pub use self::writer::RecordWriter;
use crate::sys::ring;
use crate::sys::waker::Waker;

/// Denser sampling can outrun the pipeline, and like a full recording it then waits.
pub const DENSE_INTERVAL: u64 = 4096;

pub fn channel(bytes: usize, reader: &'static Waker) -> io::Result<(RecordWriter, RecordReader)> {
    let (producer, consumer) = ring::new(bytes, reader)?;
    let (allowance, ledger) = allowance::new();
    Ok((RecordWriter::new(producer, allowance), RecordReader::new(consumer, ledger)))
}
