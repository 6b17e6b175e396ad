//! Makes a capture's bytes and numbers fit to print.

use ljprof_core::labels::Label;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ljprof_core::analysis::{Estimate, Unit};
use ljprof_core::event::Meta;
use ljprof_core::tarantool::report::moves_text;

/// Longer than any real name or path, and short enough that no file can flood a report.
const LONGEST_TEXT: usize = 1024;
const COMMAND_CHARACTERS: usize = 80;

/// Valid UTF-8 on one line, with nothing in it that a terminal would act on.
pub fn plain(bytes: &[u8]) -> String {
    escaped(bytes, &[])
}

/// A line of source, whose tabs and backslashes stay as they were typed.
pub fn plain_code(bytes: &[u8]) -> String {
    escaped(bytes, &['\t', '\\'])
}

fn escaped(bytes: &[u8], spared: &[char]) -> String {
    let kept = &bytes[..bytes.len().min(LONGEST_TEXT)];
    let mut text = String::with_capacity(kept.len());
    for piece in kept.utf8_chunks() {
        for character in piece.valid().chars() {
            let _ = match character {
                _ if spared.contains(&character) => text.write_char(character),
                '\\' | '\n' | '\r' | '\t' => write!(text, "{}", character.escape_default()),
                _ if character.is_ascii_control() => write!(text, "\\x{:02x}", character as u8),
                _ if moves_text(character) => write!(text, "{}", character.escape_unicode()),
                _ => text.write_char(character),
            };
        }
        text.extend(piece.invalid().escape_ascii().map(char::from));
    }
    if kept.len() < bytes.len() {
        text.push_str("...");
    }
    text
}

pub fn plain_path(path: &Path) -> String {
    plain(path.as_os_str().as_bytes())
}

/// The program's base name and its arguments, cut to fit a heading.
pub fn command_line(meta: &Meta) -> String {
    let arguments = meta.arguments.iter().skip(1).map(|argument| &argument[..]);
    let words: Vec<_> = [base_name(&meta.executable)].into_iter().chain(arguments).collect();
    let mut command = plain(&words.join(&b' '));
    if let Some((end, _)) = command.char_indices().nth(COMMAND_CHARACTERS) {
        command.replace_range(end.., "...");
    }
    command
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `fiber=main, thread=tarantool`
pub fn label_list<'a>(labels: impl IntoIterator<Item = &'a Label>) -> String {
    let texts = labels.into_iter().map(|it| format!("{}={}", plain(&it.key), plain(&it.value)));
    texts.collect::<Vec<_>>().join(", ")
}

/// In the reader's time zone, as `strftime` has it.
pub fn clock_time(unix_nanos: u64, format: &str) -> String {
    let time = jiff::Timestamp::from_nanosecond(unix_nanos.into()).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// `2026-12-24 14:00:00 to 15:00:00 UTC`
pub fn clock_range(start: u64, end: u64) -> String {
    let is_one_day = clock_time(start, "%F %Z") == clock_time(end, "%F %Z");
    let [first, last] = if is_one_day { ["%F %T", "%T %Z"] } else { ["%F %T %Z"; 2] };
    format!("{} to {}", clock_time(start, first), clock_time(end, last))
}

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 sample`, `1,200 samples`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn quantity(value: f64, unit: Unit) -> String {
    let (step, names): (f64, &[&str]) = match unit {
        Unit::Blocks => return grouped(value.round() as u64),
        Unit::Microseconds => (1000.0, &["us", "ms", "s"]),
        Unit::Bytes => (1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]),
    };
    let (mut value, mut scale) = (value, 0);
    while value >= step && scale + 1 < names.len() {
        (value, scale) = (value / step, scale + 1);
    }
    let decimals = match value {
        _ if scale == 0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", names[scale])
}

pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Microseconds => "microseconds",
        Unit::Bytes => "bytes",
        Unit::Blocks => "blocks",
    }
}

pub fn time(nanos: u64) -> String {
    quantity(nanos as f64 / 1e3, Unit::Microseconds)
}

/// `3.20 MiB ±12%`, or the quantity alone when it is exact.
pub fn estimate(estimate: Estimate, unit: Unit) -> String {
    let quantity = quantity(estimate.value, unit);
    match 100.0 * estimate.margin() / estimate.value {
        margin if margin > 0.0 => format!("{quantity} ±{}%", margin.ceil()),
        _ => quantity,
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        _ if part == 0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        share => format!("{share:.1}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_characters_pass() {
        assert_eq!(plain("имя \"x\" </b>".as_bytes()), "имя \"x\" </b>");
        assert_eq!(plain(b"a\n\x1b[2J\x7f\xff\\"), r"a\n\x1b[2J\x7f\xff\\");
        assert_eq!(plain("\u{9b}\u{202e}".as_bytes()), r"\u{9b}\u{202e}");
        assert_eq!(plain(&[b'x'; 5000]), "x".repeat(LONGEST_TEXT) + "...");
    }

    #[test]
    fn quantities_keep_three_figures() {
        assert_eq!(quantity(1023.0, Unit::Bytes), "1023 B");
        assert_eq!(quantity(1536.0, Unit::Bytes), "1.50 KiB");
        assert_eq!(quantity(12_345.0, Unit::Microseconds), "12.3 ms");
        assert_eq!(quantity(7.2e9, Unit::Microseconds), "7200 s");
        assert_eq!(quantity(1_002_003.0, Unit::Blocks), "1,002,003");
    }

    #[test]
    fn only_an_estimate_has_a_margin() {
        assert_eq!(estimate(Estimate { value: 100.0, variance: 25.0 }, Unit::Bytes), "100 B ±10%");
        assert_eq!(estimate(Estimate { value: 100.0, variance: 0.0 }, Unit::Bytes), "100 B");
        assert_eq!(estimate(Estimate::default(), Unit::Bytes), "0 B");
    }
}
