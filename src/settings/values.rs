//! Parsers for single values. Each error says what is accepted.

use std::ffi::OsStr;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::budget::Budget;
use crate::event::Interval;

const MAX_HZ: u32 = 10_000;

/// What a recording holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub cpu: bool,
    pub memory: bool,
    pub waits: bool,
    pub native: bool,
}

/// When the first recording starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Now,
    Manual,
}

/// Which descendants record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Children {
    All,
    /// Not those that exec.
    Fork,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Off,
    Warn,
    Info,
    Debug,
}

/// Signals that cannot be caught, that report a fault, or that carry the samples.
const RESERVED_SIGNALS: [Signal; 10] = [
    Signal::SIGKILL,
    Signal::SIGSTOP,
    Signal::SIGILL,
    Signal::SIGTRAP,
    Signal::SIGABRT,
    Signal::SIGBUS,
    Signal::SIGFPE,
    Signal::SIGSEGV,
    Signal::SIGSYS,
    Signal::SIGPROF,
];

fn normalized(value: &OsStr) -> String {
    value.to_string_lossy().trim().to_ascii_lowercase()
}

pub fn is_off(value: &OsStr) -> bool {
    matches!(&*normalized(value), "0" | "off" | "no" | "false" | "none")
}

fn is_on(value: &OsStr) -> bool {
    matches!(&*normalized(value), "1" | "on" | "yes" | "true")
}

pub fn switch(value: &OsStr) -> Result<bool, &'static str> {
    (is_on(value) || is_off(value)).then(|| is_on(value)).ok_or("expected on or off")
}

pub fn mode(value: &OsStr) -> Result<Mode, &'static str> {
    if is_on(value) {
        return Ok(Mode { cpu: true, memory: true, ..Mode::default() });
    }
    normalized(value).split(',').try_fold(Mode::default(), |mode, word| match word.trim() {
        "cpu" => Ok(Mode { cpu: true, ..mode }),
        "mem" | "memory" => Ok(Mode { memory: true, ..mode }),
        "wait" | "waits" => Ok(Mode { waits: true, ..mode }),
        "native" => Ok(Mode { native: true, ..mode }),
        "all" => Ok(Mode { cpu: true, memory: true, waits: true, native: true }),
        _ => Err("expected all, or any of cpu, mem, wait and native with commas between them"),
    })
}

pub fn start(value: &OsStr) -> Result<Start, &'static str> {
    match &*normalized(value) {
        word if word == "now" || is_on(value) => Ok(Start::Now),
        word if word == "manual" || is_off(value) => Ok(Start::Manual),
        _ => Err("expected now or manual"),
    }
}

pub fn children(value: &OsStr) -> Result<Children, &'static str> {
    match &*normalized(value) {
        word if word == "all" || is_on(value) => Ok(Children::All),
        "fork" => Ok(Children::Fork),
        _ if is_off(value) => Ok(Children::None),
        _ => Err("expected all, fork or none"),
    }
}

pub fn log_level(value: &OsStr) -> Result<LogLevel, &'static str> {
    match &*normalized(value) {
        _ if is_off(value) => Ok(LogLevel::Off),
        "warn" => Ok(LogLevel::Warn),
        word if word == "info" || is_on(value) => Ok(LogLevel::Info),
        "debug" => Ok(LogLevel::Debug),
        _ => Err("expected off, warn, info or debug"),
    }
}

pub fn hz(value: &OsStr) -> Result<u32, String> {
    let hz = normalized(value).parse().ok().filter(|hz| (1..=MAX_HZ).contains(hz));
    hz.ok_or_else(|| format!("expected a whole number from 1 to {MAX_HZ}"))
}

pub fn interval(value: &OsStr) -> Result<Interval, &'static str> {
    match &*normalized(value) {
        "all" | "1" => Ok(Interval::All),
        text => size(text).map(Interval::Mean).ok_or("expected a size such as 64k or 1MiB, or all"),
    }
}

/// A bare `0.5` could mean half a percent or half of the time, so the sign is required. It can be
/// doubled, as systemd's files write it.
pub fn budget(value: &OsStr) -> Result<Option<Budget>, &'static str> {
    if is_off(value) {
        return Ok(None);
    }
    let text = normalized(value).replace(',', ".");
    let number = text.strip_suffix("%%").or(text.strip_suffix('%'));
    let percent = number.and_then(|number| number.trim_end().parse::<f64>().ok());
    let percent = percent
        .filter(|percent| (0.01..=100.0).contains(percent))
        .ok_or("expected a share from 0.01% to 100%, with its percent sign, or none")?;
    Ok(Some(Budget { millionths: (percent * 1e4).round() as u32 }))
}

pub fn disk_limit(value: &OsStr) -> Result<u64, &'static str> {
    if is_off(value) {
        return Ok(u64::MAX);
    }
    size(&normalized(value)).ok_or("expected a size such as 500M or 1GiB, or none")
}

/// A positive number of bytes. Units are powers of 1024, however they are spelled.
pub fn size(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" | "b" => 1u64,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    let bytes = number.trim_end().parse::<f64>().ok()? * unit as f64;
    (1.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

/// A bare number counts seconds.
pub fn duration(value: &OsStr) -> Result<Option<Duration>, &'static str> {
    if is_off(value) {
        return Ok(None);
    }
    let text = normalized(value);
    let duration = text
        .parse()
        .map(|seconds: u32| Duration::from_secs(seconds.into()))
        .or_else(|_| humantime::parse_duration(&text))
        .map_err(|_| "expected a time such as 30s or 5m, or none")?;
    Ok(Some(duration).filter(|duration| !duration.is_zero()))
}

pub fn default_signal() -> i32 {
    libc::SIGRTMIN() + 4
}

pub fn signal(value: &OsStr) -> Result<Option<i32>, &'static str> {
    if is_off(value) {
        return Ok(None);
    }
    let usable = |&number: &i32| match Signal::try_from(number) {
        Ok(signal) => !RESERVED_SIGNALS.contains(&signal),
        Err(_) => (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&number),
    };
    signal_number(&normalized(value)).filter(usable).map(Some).ok_or(
        "expected a signal such as USR2, 12 or RTMIN+4 (not KILL, STOP, PROF or a fault), or none",
    )
}

fn signal_number(text: &str) -> Option<i32> {
    let name = text.strip_prefix("sig").unwrap_or(text);
    let offset = |text: &str| text.parse::<u8>().ok().map(i32::from);
    match name.split_at_checked("rtmin+".len()) {
        Some(("rtmin+", rest)) => Some(libc::SIGRTMIN() + offset(rest)?),
        Some(("rtmax-", rest)) => Some(libc::SIGRTMAX() - offset(rest)?),
        _ if name == "rtmin" => Some(libc::SIGRTMIN()),
        _ if name == "rtmax" => Some(libc::SIGRTMAX()),
        _ if text == "on" => Some(default_signal()),
        _ => text.parse().ok().or_else(|| {
            let signal: Signal = format!("SIG{}", name.to_ascii_uppercase()).parse().ok()?;
            Some(signal as i32)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_come_in_any_order() {
        let parts = |text: &str| mode(text.as_ref()).map(|it| (it.cpu, it.memory, it.waits));
        assert_eq!(parts("cpu"), Ok((true, false, false)));
        assert_eq!(parts(" Mem , CPU"), Ok((true, true, false)));
        assert_eq!(parts("wait,mem"), Ok((false, true, true)));
        assert_eq!(parts("ALL"), Ok((true, true, true)));
        let has_native =
            ["all", "cpu, Native", "on"].map(|text| mode(text.as_ref()).unwrap().native);
        assert_eq!(has_native, [true, true, false]);
        for bad in ["", "cpu,", "disk", "off"] {
            assert!(mode(bad.as_ref()).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_rate_has_bounds() {
        assert_eq!(hz(" 10000 ".as_ref()), Ok(10_000));
        for bad in ["0", "10001", "-5", "1.5"] {
            assert!(hz(bad.as_ref()).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_take_binary_units() {
        for (text, bytes) in [("512", 512), ("64K", 65536), ("1 MiB", 1 << 20), ("1.5kb", 1536)] {
            assert_eq!(interval(text.as_ref()), Ok(Interval::Mean(bytes)), "{text}");
        }
        for bad in ["0", "-1k", "k", "12q", "inf", "nan", "99999999999t"] {
            assert!(interval(bad.as_ref()).is_err(), "{bad}");
        }
        assert_eq!(disk_limit("none".as_ref()), Ok(u64::MAX));
    }

    #[test]
    fn a_budget_is_a_percentage_however_it_is_typed() {
        let read = |text: &str| budget(text.as_ref()).map(|it| it.map(|it| it.to_string()));
        for text in ["0.5%", " 0.5 % ", "0,5%", ".5%", "0,50\u{a0}%", "0.5%%"] {
            assert_eq!(read(text), Ok(Some("0.5%".into())), "{text}");
        }
        assert_eq!([read("100%"), read("None")], [Ok(Some("100%".into())), Ok(None)]);
        for bad in ["1", "0.01", "%", "0%", "-1%", "101%", "0.001%", "nan%", "1%x", "1,0,0%"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations_default_to_seconds() {
        for (text, millis) in [("10", 10_000), ("250ms", 250), ("1H 30M", 5_400_000)] {
            assert_eq!(duration(text.as_ref()), Ok(Some(Duration::from_millis(millis))), "{text}");
        }
        assert_eq!(duration("0s".as_ref()), Ok(None));
        assert!(duration("soon".as_ref()).is_err());
    }

    #[test]
    fn signals_go_by_name_or_number() {
        for text in ["USR2", "sigusr2", "12"] {
            assert_eq!(signal(text.as_ref()), Ok(Some(libc::SIGUSR2)), "{text}");
        }
        assert_eq!(signal("SIGRTMIN+4".as_ref()), Ok(Some(default_signal())));
        assert_eq!(signal("rtmax-1".as_ref()), Ok(Some(libc::SIGRTMAX() - 1)));
        assert_eq!(signal("None".as_ref()), Ok(None));
        for bad in ["KILL", "PROF", "11", "32", "RTMIN+99", "-3", "USR3"] {
            assert!(signal(bad.as_ref()).is_err(), "{bad}");
        }
    }
}
