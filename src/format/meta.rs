//! The first chunk's contents: tagged, length-prefixed fields, of which unknown ones are skipped.

use super::limits;
use super::wire::{Damage, FREEZINGS, Input, place_in};
use crate::budget::Budget;
use crate::event::{Interval, Meta, Snapshot};
use crate::leb128::{number_bytes, put_bytes, put_number};

const PID: u64 = 1;
const EXECUTABLE: u64 = 2;
const ARGUMENT: u64 = 3;
const DIRECTORY: u64 = 4;
const HOST_NAME: u64 = 5;
const STARTED: u64 = 6;
const CPU_HZ: u64 = 7;
const MEMORY_INTERVAL: u64 = 8;
const BUDGET: u64 = 9;
/// In place of `MEMORY_INTERVAL`. A reader that knows no budget sees none of the blocks, and so
/// must take memory for not recorded.
const BUDGETED_INTERVAL: u64 = 10;
const WAITS: u64 = 11;
const PAUSES: u64 = 12;
const SNAPSHOT: u64 = 13;
const NATIVE_INTERVAL: u64 = 14;

pub fn encode(meta: &Meta) -> Vec<u8> {
    let mut out = Vec::new();
    let interval_tag = if meta.budget.is_some() { BUDGETED_INTERVAL } else { MEMORY_INTERVAL };
    let numbers = [
        (PID, Some(meta.pid.into())),
        (STARTED, Some(meta.started_unix_nanos)),
        (CPU_HZ, meta.cpu_hz.map(u64::from)),
        (interval_tag, meta.memory.map(Interval::bytes)),
        (NATIVE_INTERVAL, meta.native.map(Interval::bytes)),
        (BUDGET, meta.budget.map(|budget| budget.millionths.into())),
        (WAITS, meta.waits.then_some(1)),
        (PAUSES, meta.pauses.then_some(1)),
    ];
    for (tag, number) in numbers {
        if let Some(number) = number {
            put_number(&mut out, tag);
            put_number(&mut out, number_bytes(number));
            put_number(&mut out, number);
        }
    }
    if let Some(Snapshot { method, pause_nanos, attempts, has_strings }) = meta.snapshot {
        let mut value = Vec::new();
        [place_in(&FREEZINGS, &method), pause_nanos, attempts.into(), has_strings.into()]
            .into_iter()
            .for_each(|it| put_number(&mut value, it));
        put_number(&mut out, SNAPSHOT);
        put_bytes(&mut out, &value);
    }
    let texts = [
        (EXECUTABLE, &meta.executable),
        (DIRECTORY, &meta.directory),
        (HOST_NAME, &meta.host_name),
    ];
    let arguments = meta.arguments.iter().take(limits::ARGUMENTS).map(|text| (ARGUMENT, text));
    for (tag, text) in texts.into_iter().chain(arguments) {
        put_number(&mut out, tag);
        put_bytes(&mut out, &text[..text.len().min(limits::TEXT_BYTES)]);
    }
    out
}

pub fn decode(bytes: &[u8]) -> Result<Meta, Damage> {
    let mut fields = Input(bytes);
    let mut meta = Meta::default();
    while !fields.0.is_empty() {
        let tag = fields.number()?;
        let mut value = Input(fields.bytes()?);
        match tag {
            PID => meta.pid = value.number32()?,
            EXECUTABLE => meta.executable = value.0.into(),
            ARGUMENT if meta.arguments.len() == limits::ARGUMENTS => {
                return Err("the command line is over the limit of 4096 arguments");
            }
            ARGUMENT => meta.arguments.push(value.0.into()),
            DIRECTORY => meta.directory = value.0.into(),
            HOST_NAME => meta.host_name = value.0.into(),
            STARTED => meta.started_unix_nanos = value.number()?,
            CPU_HZ => meta.cpu_hz = Some(value.number32()?),
            BUDGET => meta.budget = Some(Budget { millionths: value.number32()? }),
            WAITS => meta.waits = value.flag()?,
            PAUSES => meta.pauses = value.flag()?,
            SNAPSHOT => {
                meta.snapshot = Some(Snapshot {
                    method: value.one_of(&FREEZINGS)?,
                    pause_nanos: value.number()?,
                    attempts: value.number32()?,
                    has_strings: value.flag()?,
                })
            }
            MEMORY_INTERVAL | BUDGETED_INTERVAL => {
                meta.memory = Some(Interval::of_bytes(value.number()?))
            }
            NATIVE_INTERVAL => meta.native = Some(Interval::of_bytes(value.number()?)),
            _ => {}
        }
    }
    Ok(meta)
}
