//! One file of a recording: its encoder, and the numbers that it has given to stacks.

use std::os::unix::ffi::OsStrExt;

use ljprof_core::event::{Event, Frame, FunctionId, Meta, StackId, Text, VmId};
use ljprof_core::stacks::Stacks;

use super::terms::Terms;
use crate::pipeline::records::Record;
use crate::pipeline::sinks::{Format, MakeFormat};
use crate::sys::{background, clock, process};

pub struct FileEncoder {
    pub format: Box<dyn Format>,
    pub started: u64,
    /// The bytes that have gone to the writer.
    pub sealed: u64,
    usage_before: Usage,
    /// Once the recording has stopped.
    last_usage: Option<Usage>,
    clock: Option<u64>,
    numbers: Numbers,
}

/// The kernel's account of CPU time, as of `time`.
#[derive(Clone, Copy)]
struct Usage {
    time: u64,
    process: u64,
    profiler: u64,
}

impl Usage {
    fn now() -> Self {
        Self { process: clock::process_cpu(), profiler: background::cpu_used(), time: clock::now() }
    }
}

/// By the pipeline's own numbers. 0 is "not yet defined", so functions are one higher.
#[derive(Default)]
struct Numbers {
    functions: Vec<u32>,
    stacks: Vec<u32>,
    function_count: u32,
    stack_count: u32,
}

impl FileEncoder {
    pub fn new(format: &MakeFormat, terms: &Terms) -> Self {
        Self {
            format: format(&meta(terms)),
            started: clock::now(),
            sealed: 0,
            usage_before: Usage::now(),
            last_usage: None,
            clock: None,
            numbers: Numbers::default(),
        }
    }

    #[inline]
    pub fn push(&mut self, event: &Event) {
        self.format.push(event);
    }

    /// Each of their stacks must have been through `stack`.
    pub fn push_calls(&mut self, vm: VmId, records: &[Record]) {
        self.format.push_calls(vm, records, &self.numbers.stacks);
    }

    pub fn seal(&mut self, chunk: &mut Vec<u8>) {
        self.format.seal(chunk);
        self.sealed += chunk.len() as u64;
    }

    pub fn set_clock(&mut self, time: u64) {
        let nanos = time.saturating_sub(self.started);
        if self.clock.replace(nanos) != Some(nanos) {
            self.push(&Event::Clock { nanos });
        }
    }

    /// Among many busy threads, ours can take long to complete the file. Its samples and the
    /// kernel's account must still end at one instant, which is now.
    pub fn end_cpu_time(&mut self) {
        self.last_usage = Some(Usage::now());
    }

    pub fn covers_cpu_time(&self, time: u64) -> bool {
        self.last_usage.is_none_or(|last| time <= last.time)
    }

    pub fn push_usage(&mut self) {
        let (usage, before) = (self.last_usage.unwrap_or_else(Usage::now), self.usage_before);
        self.set_clock(clock::now());
        self.push(&Event::Usage {
            process_nanos: usage.process.saturating_sub(before.process),
            profiler_nanos: usage.profiler.saturating_sub(before.profiler),
        });
    }

    pub fn renumber(&mut self) {
        self.numbers = Numbers::default();
        self.push(&Event::Renumber);
    }

    /// The file's number for one of the pipeline's stacks, which is defined if it is new.
    #[inline(always)]
    pub fn stack(&mut self, stack: StackId, stacks: &Stacks) -> StackId {
        self.known(stack).unwrap_or_else(|| self.define(stack, stacks))
    }

    #[inline]
    fn known(&self, stack: StackId) -> Option<StackId> {
        let number = self.numbers.stacks.get(stack.0 as usize).copied().unwrap_or(0);
        (number != 0 || stack == StackId::EMPTY).then_some(StackId(number))
    }

    #[cold]
    fn define(&mut self, mut stack: StackId, stacks: &Stacks) -> StackId {
        self.numbers.stacks.resize(stacks.nodes().len() + 1, 0);
        self.numbers.functions.resize(stacks.functions().len(), 0);
        let mut missing = Vec::new();
        while let (None, Some((parent, frame))) = (self.known(stack), stacks.split(stack)) {
            missing.push((stack, frame));
            stack = parent;
        }
        let mut parent = self.known(stack).unwrap_or_default();
        for (stack, frame) in missing.into_iter().rev() {
            let frame = Frame { function: self.function(frame.function, stacks), ..frame };
            self.push(&Event::Stack { parent, frame });
            self.numbers.stack_count += 1;
            self.numbers.stacks[stack.0 as usize] = self.numbers.stack_count;
            parent = StackId(self.numbers.stack_count);
        }
        parent
    }

    fn function(&mut self, function: FunctionId, stacks: &Stacks) -> FunctionId {
        let index = function.0 as usize;
        if self.numbers.functions[index] == 0 {
            self.push(&Event::Function(Box::new(stacks.function(function).clone())));
            self.numbers.function_count += 1;
            self.numbers.functions[index] = self.numbers.function_count;
        }
        FunctionId(self.numbers.functions[index] - 1)
    }
}

pub fn describe_process() -> Meta {
    let text = |text: &std::ffi::OsStr| Text::from(text.as_bytes());
    let (executable, arguments) = process::command_line();
    Meta {
        pid: std::process::id(),
        executable: text(executable),
        arguments: arguments.iter().map(|argument| text(argument)).collect(),
        directory: text(process::first_directory().as_os_str()),
        host_name: text(&nix::unistd::gethostname().unwrap_or_default()),
        started_unix_nanos: clock::unix(),
        ..Meta::default()
    }
}

fn meta(terms: &Terms) -> Meta {
    Meta {
        cpu_hz: terms.options.cpu.then_some(terms.options.hz),
        memory: terms.options.memory.then_some(terms.options.interval),
        native: terms.options.native.then_some(terms.options.interval),
        budget: terms.options.budget_in_force(),
        waits: terms.options.waits,
        pauses: terms.has_spans(),
        ..describe_process()
    }
}
