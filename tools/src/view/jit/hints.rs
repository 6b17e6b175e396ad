//! Which limits are worth raising, and how far.

use ljprof_core::jit::{Limit, Limits};

/// The value to try. There is none if the limit cannot be at least doubled.
fn raised(limit: Limit, limits: &Limits) -> Option<u32> {
    // The least is LuaJIT's default. The most is where the raise stops working.
    let (factor, least, most) = match limit {
        // Trace numbers have 16 bits.
        Limit::MaxTrace => (8, 1000, 65_535),
        Limit::MaxMcode => (8, 512, 1 << 20),
        // The IR has 15 bits for each, and the optimizer copies a loop's body.
        Limit::MaxRecord => (4, 4000, 16_000),
        Limit::MaxIrConst => (4, 500, 16_000),
        Limit::MaxSide => (4, 100, 16_000),
        // x86-64 has no stubs for more exits.
        Limit::MaxSnap => (4, 500, 511),
        Limit::LoopUnroll => (4, 15, 1000),
        // A trace's offsets in its code have 16 bits.
        Limit::SizeMcode => (4, 64, 64),
        // More tries fail as the first did.
        Limit::TrySide => return None,
    };
    let now = limits[limit as usize];
    let value = now.saturating_mul(factor).clamp(least, most);
    (value / 2 >= now).then_some(value)
}

/// A call that raises `limit`, with those that would be met next for it.
pub fn raise(limit: Limit, limits: Option<&Limits>) -> Option<String> {
    let limits = limits?;
    let value = raised(limit, limits)?;
    let others: &[Limit] = match limit {
        Limit::MaxTrace => &[Limit::MaxMcode],
        Limit::MaxSide if value >= limits[Limit::MaxTrace as usize] / 2 => {
            &[Limit::MaxTrace, Limit::MaxMcode]
        }
        _ => &[],
    };
    let setting = |&limit: &Limit| Some(format!("'{}={}'", limit.name(), raised(limit, limits)?));
    let settings: Vec<_> = [limit].iter().chain(others).filter_map(setting).collect();
    Some(format!("jit.opt.start({})", settings.join(", ")))
}

/// `remedy` is a change to the program.
pub fn hint(remedy: &str, call: Option<String>) -> String {
    call.map_or(remedy.into(), |call| format!("{remedy}, or raise the limit: {call}"))
}

/// The hint for an abort that has met `limit`.
pub fn for_limit(remedy: &str, limit: Limit, limits: Option<&Limits>) -> String {
    match raise(limit, limits) {
        None if limit == Limit::MaxSnap => format!("{remedy}: no setting allows over 511 exits"),
        call => hint(remedy, call),
    }
}

/// `maxside=100`, or the name alone if the value is not known.
pub fn setting(limit: Limit, limits: Option<&Limits>) -> String {
    let value = limits.map_or(String::new(), |limits| format!("={}", limits[limit as usize]));
    format!("{}{value}", limit.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_is_at_or_under_the_one_in_force() {
        for now in [0, 1, 15, 64, 500, 511, 8000, 16_000, 40_960, 65_535, u32::MAX] {
            for limit in Limit::ALL {
                assert!(
                    raised(limit, &[now; _]).is_none_or(|value| value > now),
                    "{limit:?} {now}"
                );
            }
        }
    }
}
