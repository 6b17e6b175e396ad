//! What a trial's captures show of the timer and of the stacks.

use ljprof_core::analysis::{CpuTime, Recording};
use ljprof_core::event::Timer;
use nix::time::{ClockId, clock_getres};

use super::sheet::Sheet;
use crate::diagnosis::Problem;
use crate::input::{UNSAMPLED_REMEDY, unsampled_message};
use crate::text::{counted, grouped, percent, time};

/// Fewer say too little of a rate or of a share.
const ENOUGH_SAMPLES: u64 = 20;
/// Ten times as many as a healthy host has.
const TOO_MANY_UNKNOWN: f64 = 0.2;

pub fn check_timers(sheet: &mut Sheet, recordings: &[Recording], asked: u32) {
    if let Some(cause) = unsampled_message(recordings) {
        return sheet.fail("timer", Problem::new(cause, UNSAMPLED_REMEDY));
    }
    let threads = || recordings.iter().flat_map(|recording| recording.threads.values());
    if threads().all(|thread| thread.timer.is_none()) {
        return sheet.note("timer", "not checked: the command ended before a timer was started");
    }
    for timer in [Timer::Perf, Timer::Posix] {
        let driven = || threads().filter(|thread| thread.timer == Some(timer));
        if driven().next().is_none() {
            continue;
        }
        let mut cpu = CpuTime::default();
        driven().for_each(|thread| cpu += thread.cpu);
        let (name, limit) = match timer {
            Timer::Perf => ("perf_event_open", asked),
            Timer::Posix => ("timer_create", asked.min(kernel_hz())),
        };
        let rate = if cpu.samples >= ENOUGH_SAMPLES {
            let hz = (cpu.samples as f64 * 1e9 / cpu.nanos.max(1) as f64).round();
            format!("{hz} Hz measured over {} of CPU time", time(cpu.nanos))
        } else {
            format!("{limit} Hz expected, with too little CPU time used to measure it")
        };
        let text = format!("{name}: {asked} Hz asked for, {rate}");
        if limit == asked {
            sheet.ok("timer", text);
        } else {
            sheet.note("timer", text);
            sheet.more(format_args!(
                "the kernel's tick limits it to {limit} Hz, and times are still right; for the \
                 full rate, allow perf_event_open (kernel.perf_event_paranoid of 2 or less, and \
                 the container's seccomp profile)"
            ));
        }
    }
}

/// The coarse clock moves once a tick.
fn kernel_hz() -> u32 {
    let tick_nanos = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).map_or(0, |it| it.tv_nsec());
    (1e9 / tick_nanos.max(1) as f64).round() as u32
}

pub fn check_stacks(sheet: &mut Sheet, recordings: &[Recording]) {
    const PROBE: &str = "a probe's stacks agree with debug.getinfo";
    let all: u64 = recordings.iter().map(|recording| recording.cpu.samples).sum();
    let unknown: u64 = recordings.iter().map(|recording| recording.unknown_cpu.samples).sum();
    if all >= ENOUGH_SAMPLES && unknown as f64 > TOO_MANY_UNKNOWN * all as f64 {
        let share = percent(unknown as f64, all as f64);
        let problem = Problem::new(
            format!("{PROBE}, but {share} of the samples have frames that could not be walked"),
            "keep the unwind tables (.eh_frame) of the program and its C modules; if they are \
             there, report it as a bug",
        );
        sheet.fail("stacks", problem);
    } else if all > 0 {
        let (whole, all) = (grouped(all - unknown), counted(all, "sample"));
        sheet.ok("stacks", format_args!("{PROBE}; {whole} of {all} walked whole"));
    } else {
        sheet.ok("stacks", PROBE);
    }
}
