//! Captures of times and sizes that no test could wait for.

use std::time::{SystemTime, UNIX_EPOCH};

use ljprof_core::event::*;
use ljprof_core::format::Encoder;

pub const SECOND: u64 = 1_000_000_000;

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

pub struct MadeUp {
    encoder: Encoder,
    functions: u32,
    stacks: u32,
    pub bytes: Vec<u8>,
}

impl MadeUp {
    pub fn new(pid: u32, started_unix_nanos: u64) -> Self {
        let meta = Meta {
            pid,
            executable: b"/usr/bin/tarantool"[..].into(),
            host_name: b"db1"[..].into(),
            started_unix_nanos,
            cpu_hz: Some(997),
            memory: Some(Interval::All),
            ..Meta::default()
        };
        Self { encoder: Encoder::new(&meta), functions: 0, stacks: 0, bytes: Vec::new() }
    }

    pub fn push(&mut self, event: Event) {
        self.encoder.push(&event);
    }

    pub fn frame(&mut self, parent: StackId, function: Function) -> StackId {
        self.push(Event::Function(Box::new(function)));
        let frame = Frame { function: FunctionId(self.functions), position: 0, role: Role::Plain };
        self.push(Event::Stack { parent, frame });
        (self.functions, self.stacks) = (self.functions + 1, self.stacks + 1);
        StackId(self.stacks)
    }

    pub fn call(&mut self, parent: StackId, name: &str) -> StackId {
        let (name, chunk) = (name.as_bytes().into(), b"@app.lua"[..].into());
        self.frame(parent, Function::Lua { name, chunk, line: 1, marks: Marks::default() })
    }

    /// Of a millisecond.
    pub fn sample(&mut self, stack: StackId) {
        let (vm, state) = (Some(VmId(1)), VmState::LuaFunction);
        self.push(Event::Sample { thread: 1, vm, state, stack, nanos: 1_000_000 });
    }

    /// A chunk for each of these seconds, with a sample and a block of 100 bytes that stays.
    pub fn work(&mut self, stack: StackId, seconds: std::ops::Range<u64>) {
        for second in seconds {
            self.push(Event::Clock { nanos: (second + 1) * SECOND });
            self.sample(stack);
            self.push(Event::Alloc {
                vm: VmId(1),
                stack,
                block: Block { address: (second + 1) << 12, size: 100 },
            });
            self.encoder.seal(&mut self.bytes);
        }
    }

    pub fn complete(mut self) -> Vec<u8> {
        self.push(Event::Complete);
        self.encoder.seal(&mut self.bytes);
        self.bytes
    }
}

/// A whole capture of `work`, which has ended a minute ago.
pub fn working(pid: u32, seconds: u64) -> Vec<u8> {
    let mut capture = MadeUp::new(pid, now() - (seconds + 60) * SECOND);
    let stack = capture.call(StackId::EMPTY, "work");
    capture.work(stack, 0..seconds);
    capture.complete()
}
