//! Chooses the rates that a budget allows. Its only clock is the process's CPU time.
//!
//! It estimates what each kind of sample would cost at its full rate, and divides between the two
//! the room that our threads leave. What that misses becomes a debt, which narrows the room.

use ljprof_core::budget::{Budget, Cost, Rates};
use ljprof_core::settings::Options;

/// Of the budget, what it steers for, and what samples get however deep the debt.
const AIM: f64 = 0.85;
const LEAST_ROOM: f64 = 0.4;
const FAIR_FOR_THREADS: f64 = 0.1;
const SLOWEST_HZ: u32 = 10;
const WIDEST_INTERVAL: u64 = 16 << 20;

const MS: f64 = 1e6;
/// Less CPU time than this tells too little.
const LEAST_EVIDENCE: f64 = 2.0 * MS;
/// How long an estimate remembers. Ticks are few and alike, whereas allocation comes in bursts.
const CPU_MEMORY: f64 = 500.0 * MS;
const ALLOCATION_MEMORY: f64 = 200.0 * MS;
/// A debt is paid over about this long. One of more than so many such spans' budgets is forgiven.
const REPAYMENT: f64 = 250.0 * MS;
const DEEPEST_DEBT: f64 = 8.0;
/// Until ticks have been timed, each is taken to cost this, on the strength of so much CPU time.
const GUESSED_TICK_NANOS: f64 = 50_000.0;
const GUESS_WEIGHT: f64 = 50.0 * MS;
/// A new rate restarts every thread's timers. So it takes a change by one of these factors, and so
/// much CPU time since the last.
const WORTH_A_CHANGE: [(f64, f64); 2] = [(2.0, 50.0 * MS), (1.25, 500.0 * MS)];
/// The interval narrows only if that leaves this much to spare.
const NARROWING_MARGIN: f64 = 1.25;

/// Nanoseconds of CPU time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// On ticks, in the handler and in the kernel.
    pub cpu: f64,
    /// On samples in the allocator hook.
    pub memory: f64,
    pub own_threads: f64,
    /// By the whole process, the others included.
    pub process: f64,
}

/// A share of the process's CPU time, in which the recent past counts most.
#[derive(Default)]
struct Share {
    part: f64,
    whole: f64,
}

impl Share {
    fn add(&mut self, part: f64, whole: f64, memory: f64) {
        let kept = memory / (memory + whole);
        (self.part, self.whole) = (self.part * kept + part, self.whole * kept + whole);
    }

    fn get(&self) -> f64 {
        self.part / self.whole.max(1.0)
    }
}

pub struct Governor {
    pub budget: Budget,
    pub rates: Rates,
    /// Over the whole recording.
    pub cost: Cost,
    unreported: Cost,
    full_hz: u32,
    most_doublings: u8,
    /// What each would cost at its full rate.
    cpu: Share,
    memory: Share,
    own_threads: Share,
    /// Nanoseconds that are left to spend, or owed if negative.
    balance: f64,
    /// The share of CPU time that samples may take just now.
    room: f64,
    since_new_hz: f64,
}

impl Governor {
    pub fn new(options: &Options) -> Option<Self> {
        let (budget, full_hz) = (options.budget_in_force()?, options.hz);
        let widening = WIDEST_INTERVAL.checked_div(options.interval.bytes());
        let guess =
            f64::from(u8::from(options.cpu)) * GUESSED_TICK_NANOS * f64::from(full_hz) / 1e9;
        let mut governor = Self {
            budget,
            rates: Rates { cpu_hz: full_hz, doublings: 0 },
            cost: Cost::default(),
            unreported: Cost::default(),
            full_hz,
            most_doublings: widening.and_then(u64::checked_ilog2).unwrap_or(0) as u8,
            cpu: Share { part: guess * GUESS_WEIGHT, whole: GUESS_WEIGHT },
            memory: Share::default(),
            own_threads: Share::default(),
            balance: 0.0,
            room: AIM * budget.share(),
            since_new_hz: 0.0,
        };
        let kinds = if options.has_heap() { 2.0 } else { 1.0 };
        governor.rates.cpu_hz = governor.hz_within(governor.room / kinds);
        Some(governor)
    }

    /// Takes in what was spent at the present rates.
    pub fn charge(&mut self, spent: Spent) {
        let (share, before) = (self.budget.share(), self.rates);
        let Spent { cpu, memory, own_threads, process } = spent;
        let nanos = cpu + memory + own_threads;
        let cost = Cost { nanos: nanos as u64, process_nanos: process as u64 };
        (self.cost, self.unreported) = (self.cost.plus(cost), self.unreported.plus(cost));
        self.cpu.add(cpu * f64::from(self.full_hz) / f64::from(before.cpu_hz), process, CPU_MEMORY);
        self.memory.add(memory * widening(before.doublings), process, ALLOCATION_MEMORY);
        self.own_threads.add(own_threads, process, CPU_MEMORY);
        self.since_new_hz += process;

        // Many busy threads can use more than a span between two looks, and it would overshoot.
        let span = REPAYMENT.max(2.0 * process);
        self.balance = (self.balance + AIM * share * process - nanos)
            .clamp(-DEEPEST_DEBT * share * span, (1.0 - AIM) * share * span);
        // Savings only absorb a burst: rates that they had raised could not last.
        let room = AIM * share - self.own_threads.get() + self.balance.min(0.0) / span;
        self.room = room.max(LEAST_ROOM * share);
    }

    /// Whether the rates have changed.
    pub fn steer(&mut self) -> bool {
        let before = self.rates;
        if self.memory.whole >= LEAST_EVIDENCE {
            self.divide(self.room);
        }
        self.rates != before
    }

    /// Whether our threads take so much of the budget that they had better wake less often. Not
    /// just after a new rate, whose timers may need help with their first tick.
    pub fn wants_fewer_looks(&self) -> bool {
        self.since_new_hz > 0.0 && self.own_threads.get() > FAIR_FOR_THREADS * self.budget.share()
    }

    /// The cost since the last call.
    pub fn take_unreported(&mut self) -> Cost {
        std::mem::take(&mut self.unreported)
    }

    /// Each kind gets half, and what the other leaves.
    fn divide(&mut self, room: f64) {
        let for_memory = (room / 2.0).max(room - self.cpu.get());
        let cost_at = |doublings| self.memory.get() / widening(doublings);
        let fits = |&doublings: &u8| {
            let margin = if doublings < self.rates.doublings { NARROWING_MARGIN } else { 1.0 };
            cost_at(doublings) * margin <= for_memory
        };
        let doublings = (0..self.most_doublings).find(fits).unwrap_or(self.most_doublings);
        let hz = self.hz_within(room - cost_at(doublings).min(for_memory));
        self.rates.doublings = doublings;

        let ratio = f64::from(hz.max(self.rates.cpu_hz)) / f64::from(hz.min(self.rates.cpu_hz));
        // The last small step, to the rate that was asked for, is worth it too.
        let ratio = if hz == self.full_hz { ratio.max(WORTH_A_CHANGE[1].0) } else { ratio };
        if WORTH_A_CHANGE.iter().any(|&(factor, wait)| ratio >= factor && self.since_new_hz >= wait)
        {
            (self.rates.cpu_hz, self.since_new_hz) = (hz, 0.0);
        }
    }

    fn hz_within(&self, room: f64) -> u32 {
        let hz = f64::from(self.full_hz) * room / self.cpu.get().max(f64::MIN_POSITIVE);
        (hz as u32).max(SLOWEST_HZ).min(self.full_hz)
    }
}

fn widening(doublings: u8) -> f64 {
    (1_u64 << doublings) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: Rates = Rates { cpu_hz: 997, doublings: 0 };

    fn governor() -> Governor {
        let budget = Some(Budget { millionths: 10_000 });
        Governor::new(&Options { budget, ..Options::default() }).unwrap()
    }

    /// Runs a host for 100 looks, each of `process`. `shares` are what ticks, memory samples and our
    /// threads cost at the full rates. Gives the share that was spent, and the count of changes.
    fn run(governor: &mut Governor, process: f64, shares: [f64; 3]) -> (f64, usize) {
        governor.take_unreported();
        let look = |_: &_| {
            let Rates { cpu_hz, doublings } = governor.rates;
            let [cpu, memory, own_threads] = shares.map(|share| share * process);
            let (cpu, memory) = (cpu * f64::from(cpu_hz) / 997.0, memory / widening(doublings));
            governor.charge(Spent { cpu, memory, own_threads, process });
            governor.steer()
        };
        let changes = (0..100).filter(look).count();
        let cost = governor.take_unreported();
        (cost.nanos as f64 / cost.process_nanos as f64, changes)
    }

    #[test]
    fn it_uses_most_of_the_budget_and_settles_whatever_the_load() {
        for process in [10.0 * MS, 100.0 * MS, 6400.0 * MS] {
            for shares in [[0.05, 0.04, 0.002], [0.2, 0.0, 0.0], [0.002, 0.1, 0.004]] {
                let mut governor = governor();
                run(&mut governor, process, shares);
                let (spent, changes) = run(&mut governor, process, shares);
                assert!((0.006..0.01).contains(&spent), "{process} {shares:?}: {spent}");
                assert!(changes <= 35, "{process} {shares:?}: {changes}");
            }
        }
    }

    #[test]
    fn the_full_rates_come_back_when_there_is_room() {
        let mut governor = governor();
        run(&mut governor, 100.0 * MS, [0.5, 0.5, 0.0]);
        assert!(
            governor.rates.cpu_hz < 20 && governor.rates.doublings >= 7,
            "{:?}",
            governor.rates
        );
        run(&mut governor, 100.0 * MS, [0.004, 0.002, 0.001]);
        assert_eq!(governor.rates, FULL);
    }

    #[test]
    fn what_no_rate_can_lower_leaves_samples_a_part_and_shows_in_the_cost() {
        let mut governor = governor();
        run(&mut governor, 100.0 * MS, [0.025, 0.0, 0.05]);
        assert!((125..=200).contains(&governor.rates.cpu_hz), "{:?}", governor.rates);
        assert!(!governor.budget.covers(governor.cost));
        run(&mut governor, 100.0 * MS, [50.0, 50.0, 0.0]);
        assert_eq!(governor.rates, Rates { cpu_hz: SLOWEST_HZ, doublings: 9 });
    }
}
