//! A time of the clock, as people type it.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

const EXPECTED: &str = "expected a time such as 14:00, 'yesterday 14:00', -1h, \
                        '2026-12-24 14:00 UTC' or 2026-12-24T14:00+03:00";

/// Gives nanoseconds since 1970.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let time = resolve(text.trim(), ZonedDateTime::now()).ok_or(EXPECTED)?;
    Ok(time.as_nanosecond().clamp(0, u64::MAX.into()) as u64)
}

fn resolve(text: &str, now: ZonedDateTime) -> Option<Timestamp> {
    // Nothing has been recorded in the future, so `1h` is an hour ago too.
    if let Ok(span) = text.parse::<Span>()
        && !text.contains(':')
    {
        return Some(now.checked_sub(span.abs()).ok()?.timestamp());
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let zone = |(rest, last): (&str, &str)| {
        let zone = TimeZone::get(last).ok().filter(|_| last.contains('/') || last == "UTC")?;
        Some((rest.trim().to_owned(), now.with_time_zone(zone)))
    };
    let (mut text, now) = text.rsplit_once(' ').and_then(zone).unwrap_or((text.into(), now));
    // A bare number could be an hour, a year or some seconds.
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // As for journalctl, and unlike for date, a day begins at midnight.
    if ["today", "yesterday"].iter().any(|day| text.eq_ignore_ascii_case(day)) {
        text += " 00:00";
    }
    Some(parse_datetime::parse_datetime_at_date(now, text).ok()?.into_zoned()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Option<String> {
        let now = "2026-03-30T09:30:15+02:00[Europe/Berlin]".parse().unwrap();
        resolve(text, now).map(|time| time.to_string())
    }

    #[test]
    fn each_way_to_write_a_time_is_understood() {
        for (text, time) in [
            ("now", "03-30T07:30:15"),
            ("8:00", "03-30T06:00:00"),
            ("08:00:30", "03-30T06:00:30"),
            ("8am", "03-30T06:00:00"),
            ("08:00 UTC", "03-30T08:00:00"),
            ("today", "03-29T22:00:00"),
            // The clocks have changed since.
            ("Yesterday", "03-28T23:00:00"),
            ("yesterday 14:00", "03-29T12:00:00"),
            ("yesterday 01:00", "03-29T00:00:00"),
            ("14:00 yesterday", "03-29T12:00:00"),
            ("-1h", "03-30T06:30:15"),
            ("-1h30m", "03-30T06:00:15"),
            ("90m", "03-30T06:00:15"),
            ("2 hours ago", "03-30T05:30:15"),
            ("-1d", "03-29T07:30:15"),
            ("2026-01-05", "01-04T23:00:00"),
            ("2026-01-05 14:00", "01-05T13:00:00"),
            ("2026-01-05T14:00", "01-05T13:00:00"),
            ("2026-01-05T14:00:00Z", "01-05T14:00:00"),
            ("2026-01-05 14:00 +03:00", "01-05T11:00:00"),
            ("2026-01-05 14:00:00 CET", "01-05T13:00:00"),
            ("2026-01-05 14:00 Asia/Tokyo", "01-05T05:00:00"),
            ("20260105T140000Z", "01-05T14:00:00"),
            ("@1767621600", "01-05T14:00:00"),
        ] {
            assert_eq!(at(text), Some(format!("2026-{time}Z")), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "14", "25:00", "2026-02-30", "soon", "14:00 Mars/Olympus"] {
            assert_eq!(at(text), None, "{text}");
        }
    }
}
