//! The bytes of a stream, and the symbols that it has announced.

use rustc_hash::FxHashMap;

use crate::event::{Function, FunctionId, Text};
use crate::format::limits::TEXT_BYTES;
use crate::leb128::{put_bytes, put_number};
use crate::tarantool::wire::{END, Header, SYMBOLS_HEADER, SymbolKind};

/// Above every real address, and exact in the doubles of Tarantool's parser.
const FIRST_MADE_UP_ADDRESS: u64 = 1 << 48;

/// What the table of made-up addresses may take along from one numbering to the next.
const KEPT_BYTES: usize = 4 << 20;

/// What has no address in our events.
#[derive(PartialEq, Eq, Hash)]
enum Unplaced {
    Lua { chunk: Text, line: u32 },
    Named(Text),
}

pub struct Stream {
    /// The start of the file, until the first `seal` takes it along.
    headers: Vec<u8>,
    pub bytes: Vec<u8>,
    finished: bool,
    /// The event's byte for each `SymbolKind`.
    symbol_events: [u8; 3],
    /// Each with its address, which is 0 until it has been announced.
    functions: Vec<(Function, u64)>,
    /// What each trace number means to a reader now: a flush lets the VM use a number again.
    traces: FxHashMap<u32, FunctionId>,
    /// The last of them to be asked for.
    last_trace: Option<(FunctionId, u32)>,
    made_up: FxHashMap<Unplaced, u64>,
    made_up_bytes: usize,
    next_address: u64,
}

impl Stream {
    /// The symbol table is empty: each symbol is announced just before its first use.
    pub fn new(header: Header, symbol_events: [u8; 3]) -> Self {
        Self {
            headers: [&SYMBOLS_HEADER[..], &[END], &header].concat(),
            bytes: Vec::new(),
            finished: false,
            symbol_events,
            functions: Vec::new(),
            traces: FxHashMap::default(),
            last_trace: None,
            made_up: FxHashMap::default(),
            made_up_bytes: 0,
            next_address: FIRST_MADE_UP_ADDRESS,
        }
    }

    pub fn define(&mut self, function: &Function) {
        self.functions.push((function.clone(), 0));
    }

    pub fn function(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get(id.0 as usize).map(|(function, _)| function)
    }

    pub fn renumber(&mut self) {
        self.functions.clear();
        self.traces.clear();
        self.last_trace = None;
        if self.made_up_bytes > KEPT_BYTES {
            (self.made_up, self.made_up_bytes) = Default::default();
        }
    }

    /// A trace has the address of the function in which it starts. May write symbol events, so
    /// it is not to be called in the middle of a record.
    #[inline]
    pub fn address(&mut self, id: FunctionId) -> u64 {
        match self.functions.get(id.0 as usize) {
            None => 0,
            Some((function, 0)) => {
                let address = self.announce(&function.clone());
                self.functions[id.0 as usize].1 = address;
                address
            }
            Some(&(_, address)) => address,
        }
    }

    /// The number of a trace, or 0 for anything else. May write symbol events.
    #[inline(always)]
    pub fn trace_number(&mut self, id: FunctionId) -> u64 {
        match self.last_trace {
            Some((last, number)) if last == id => number.into(),
            _ => self.turn_to_trace(id),
        }
    }

    fn turn_to_trace(&mut self, id: FunctionId) -> u64 {
        let Some(&Function::Trace { number, start_line, .. }) = self.function(id) else { return 0 };
        self.last_trace = Some((id, number));
        if self.traces.get(&number) != Some(&id) {
            self.traces.insert(number, id);
            let address = self.address(id);
            self.begin_symbol(SymbolKind::Trace, number.into());
            put_number(&mut self.bytes, address);
            put_number(&mut self.bytes, start_line.into());
        }
        number.into()
    }

    /// The address of a C symbol that stands for no real code. May write a symbol event.
    pub fn address_of_name(&mut self, name: Text) -> u64 {
        self.make_up(Unplaced::Named(name))
    }

    pub fn seal(&mut self, out: &mut Vec<u8>) {
        if !self.finished {
            out.extend_from_slice(&std::mem::take(&mut self.headers));
            out.extend_from_slice(&self.bytes);
        }
        self.bytes.clear();
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.bytes.push(END);
        self.seal(out);
        self.finished = true;
    }

    #[cold]
    fn announce(&mut self, function: &Function) -> u64 {
        match function {
            Function::Lua { chunk, line, .. }
            | Function::Trace { chunk, defined_line: line, .. } => {
                self.make_up(Unplaced::Lua { chunk: chunk.clone(), line: *line })
            }
            // To LuaJIT it is a Lua function, whose chunk is its name within its library.
            Function::Builtin { name, number: 0 } => {
                let chunk = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
                self.make_up(Unplaced::Lua { chunk: chunk.into(), line: 0 })
            }
            Function::Builtin { name, number } if name.is_empty() => {
                self.address_of_name(format!("builtin#{number}").as_bytes().into())
            }
            Function::Builtin { name, .. } => self.address_of_name(name.clone()),
            Function::Native { name, object, offset, .. } => {
                let address = object.bias.wrapping_add(*offset);
                // Left without a symbol, it would take the name of the nearest one below it.
                let file = object.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let name = match (&name[..], file) {
                    ([], []) => b"CFUNC".to_vec(),
                    ([], file) => [file, format!("+{offset:#x}").as_bytes()].concat(),
                    (name, _) => name.to_vec(),
                };
                if address == 0 {
                    return self.address_of_name(name.into());
                }
                self.begin_symbol(SymbolKind::Native, address);
                put_bytes(&mut self.bytes, bounded(&name));
                address
            }
            Function::Marker(_)
            | Function::Labels(_)
            | Function::Group(_)
            | Function::Holder { .. } => 0,
        }
    }

    fn make_up(&mut self, unplaced: Unplaced) -> u64 {
        if let Some(&address) = self.made_up.get(&unplaced) {
            return address;
        }
        let address = self.next_address;
        self.next_address += 1;
        let (kind, text) = match &unplaced {
            Unplaced::Lua { chunk, .. } => (SymbolKind::Lua, chunk),
            Unplaced::Named(name) => (SymbolKind::Native, name),
        };
        self.begin_symbol(kind, address);
        put_bytes(&mut self.bytes, bounded(text));
        if let Unplaced::Lua { line, .. } = unplaced {
            put_number(&mut self.bytes, line.into());
        }
        self.made_up_bytes += size_of::<(Unplaced, u64)>() + text.len();
        self.made_up.insert(unplaced, address);
        address
    }

    fn begin_symbol(&mut self, kind: SymbolKind, key: u64) {
        self.bytes.push(self.symbol_events[kind as usize]);
        put_number(&mut self.bytes, key);
    }
}

fn bounded(text: &[u8]) -> &[u8] {
    &text[..text.len().min(TEXT_BYTES)]
}
