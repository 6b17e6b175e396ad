//! Lends the parser of Tarantool's files to parser.lua. All but `push` and `native` run on our own
//! stack.

use std::cell::RefCell;
use std::ffi::{OsStr, c_int};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use ljprof_core::source::ReadError;
use ljprof_core::tarantool::report::{self, Units};
use ljprof_core::tarantool::{ByteReader, CpuStacks, MemoryEvents, Symbols, heap_delta};
use rustc_hash::FxHashMap;

use super::call::{Call, Value, c_function};
use super::tables::{self, Packed};
use crate::sys::errno::describe;

const SCRIPT: &str = include_str!("parser.lua");
const BAD_NUMBER: &str = "a count, a size or an address is negative or is not finite";

/// The files that one VM is reading, by number. They close with it at the latest.
#[derive(Default)]
struct OpenFiles {
    files: FxHashMap<u64, OpenFile>,
    last_number: u64,
}

struct OpenFile {
    reader: ByteReader<File>,
    symbols: Symbols,
}

type Outcome = Result<Vec<Value>, String>;

/// Pushes a table of the modules, by name.
pub fn push(call: Call) {
    call.push_chunk(SCRIPT, c"=ljprof/parser.lua");
    call.push_function(c_function!(native));
    call.call(1);
}

/// Takes an operation, a file's number and a text. Gives true and the results, or nil and why not.
fn native(call: Call) -> c_int {
    let (operation, file, text) = (call.text(1), call.number(2) as u64, call.text(3));
    let files = || call.vm.attached.get_or_make(Box::<RefCell<OpenFiles>>::default);
    call.answer(|| match files().borrow_mut().obey(operation, file, text) {
        Ok(results) => [Value::Boolean(true)].into_iter().chain(results).collect(),
        Err(message) => vec![Value::Nil, Value::text(message)],
    })
}

impl OpenFiles {
    fn obey(&mut self, operation: &[u8], file: u64, text: &[u8]) -> Outcome {
        match operation {
            b"open" => self.open(OsStr::from_bytes(text)),
            b"close" => Ok(vec![Value::Boolean(self.files.remove(&file).is_some())]),
            _ if file == 0 => present(operation, Packed(text)).ok_or_else(|| BAD_NUMBER.into()),
            _ => {
                self.files.get_mut(&file).ok_or("the file is closed")?.read(operation, Packed(text))
            }
        }
    }

    fn open(&mut self, path: &OsStr) -> Outcome {
        let file = File::open(path).map_err(|error| describe(&error))?;
        self.last_number += 1;
        let file = OpenFile { reader: ByteReader::new(file), symbols: Symbols::default() };
        self.files.insert(self.last_number, file);
        Ok(vec![self.last_number.into()])
    }
}

impl OpenFile {
    fn read(&mut self, operation: &[u8], mut packed: Packed) -> Outcome {
        let Self { reader, symbols } = self;
        let value = match operation {
            b"octet" => nil_at_end(reader.octet().map(|octet| u64::from(octet).into())),
            b"octets" => {
                nil_at_end(reader.octets(packed.number().ok_or(BAD_NUMBER)?).map(Value::Text))
            }
            b"number" => reader.number().map(Value::from),
            b"text" => reader.text().map(Value::Text),
            b"eof" => reader.is_at_end().map(Value::Boolean),
            b"symbols" => Symbols::parse(reader).map(|parsed| {
                *symbols = parsed;
                tables::symbols(symbols)
            }),
            b"describe" => Ok(Value::Text(symbols.describe(packed.location().ok_or(BAD_NUMBER)?))),
            b"memory" => {
                let (events, error) = MemoryEvents::parse(reader, symbols);
                return stream(tables::events(&events), !events.is_empty(), symbols, error);
            }
            b"cpu" | b"cpu_report" => {
                let (stacks, error) = CpuStacks::parse(reader, symbols);
                let value = match operation {
                    b"cpu" => tables::stacks(&stacks),
                    _ => printed(|out| report::write_cpu_stacks(out, &stacks)),
                };
                return stream(value, !stacks.counts.is_empty(), symbols, error);
            }
            _ => return Err("no such operation".into()),
        };
        value.map(|value| vec![value]).map_err(explain)
    }
}

fn nil_at_end(read: Result<Value, ReadError>) -> Result<Value, ReadError> {
    if let Err(ReadError::Cut { .. }) = read { Ok(Value::Nil) } else { read }
}

fn explain(error: ReadError) -> String {
    if let ReadError::Io(error) = &error { describe(error) } else { error.to_string() }
}

/// What a stream held, the symbols as it left them, and a warning if it was cut short.
fn stream(value: Value, has_events: bool, symbols: &Symbols, error: Option<ReadError>) -> Outcome {
    let warning = match error {
        None => Value::Nil,
        Some(cut @ ReadError::Cut { .. }) if has_events => Value::text(explain(cut)),
        Some(error) => return Err(explain(error)),
    };
    Ok(vec![value, tables::symbols(symbols), warning])
}

/// The operations that need no file.
fn present(operation: &[u8], mut packed: Packed) -> Option<Vec<Value>> {
    let units = |packed: &mut Packed| {
        Some(if packed.number::<u8>()? == 0 { Units::Bytes } else { Units::HumanReadable })
    };
    Some(vec![match operation {
        b"delta" => tables::delta(&heap_delta(&packed.events()?)),
        b"rows_report" => {
            let (rows, units) = (packed.rows()?, units(&mut packed)?);
            printed(|out| report::write_rows(out, &rows, units))
        }
        b"events_report" => {
            let (events, units) = (packed.events()?, units(&mut packed)?);
            printed(|out| report::write_events(out, &events, units))
        }
        b"delta_report" => {
            let (delta, units) = (packed.delta()?, units(&mut packed)?);
            printed(|out| report::write_heap_summary(out, &delta, units))
        }
        b"aliases_report" => {
            let mut symbols = Symbols::default();
            packed.list::<_, Vec<_>>(Packed::text)?.iter().for_each(|text| symbols.add_alias(text));
            printed(|out| report::write_aliases(out, &symbols))
        }
        _ => return None,
    }])
}

fn printed(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Value {
    let mut text = Vec::new();
    // Writing to memory cannot fail.
    let _ = write(&mut text);
    Value::Text(text)
}
