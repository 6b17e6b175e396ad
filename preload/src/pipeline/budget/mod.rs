//! Charges each recording that has a budget with its part of what sampling costs.

mod meter;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::meter::Meter;
use super::inputs::{self, Inputs};
use super::plan;
use super::recording::{Recording, Spent, Terms};
use super::source::Costs;

pub struct Budgets {
    costs: &'static Costs,
    meter: Meter,
    has_calibrated: bool,
}

impl Budgets {
    pub fn new(costs: &'static Costs) -> Self {
        Self { costs, meter: Meter::default(), has_calibrated: false }
    }

    /// For when one has started or stopped.
    pub fn serve(&mut self, recordings: &[Recording]) {
        let are_wanted = recordings.iter().any(|it| it.output.governor.is_some());
        if !self.costs.are_wanted.swap(are_wanted, Relaxed) && are_wanted {
            self.meter.restart(self.costs);
        }
    }

    /// Measures what the kernel takes for a tick, once that can be done.
    pub fn calibrate(&mut self, inputs: &Inputs) {
        // Only a perf timer's tick shows that there is an interrupt to measure.
        if !self.has_calibrated && self.costs.interrupts.load(Relaxed) > 0 {
            self.has_calibrated = true;
            self.meter.interrupt_nanos = inputs.measure_interrupt();
        }
    }

    pub fn charge(&mut self, recordings: &mut [Recording]) {
        if !self.costs.are_wanted.load(Relaxed) {
            return;
        }
        let spent = self.meter.read(self.costs);
        let period = recordings.iter().filter_map(|it| it.terms().period()).min();
        let demand = inputs::demand(recordings, None);
        let intervals =
            [demand.interval, plan::native_interval(recordings.iter().map(Recording::terms))];
        let interval = intervals.into_iter().filter(|&bytes| bytes > 0).min().unwrap_or(0);
        for Recording { output, .. } in recordings {
            let mut part = part(spent, &output.terms, period.unwrap_or(0), interval);
            // Our threads then work for the recording that wants every allocation.
            part.own_threads *= f64::from(u8::from(!demand.every));
            output.governor.iter_mut().for_each(|governor| governor.charge(part));
        }
    }

    /// The longest that the next charge should wait.
    pub fn patience(&self) -> Duration {
        if self.costs.are_wanted.load(Relaxed) { self.meter.patience() } else { Duration::MAX }
    }
}

/// What a recording would have spent alone, when the sources serve this `period` and `interval`.
fn part(all: Spent, terms: &Terms, period: u64, interval: u64) -> Spent {
    let cpu = terms.period().map_or(0.0, |own| all.cpu * period as f64 / own as f64);
    let own_interval = terms.memory().or(terms.native()).map(|own| own.bytes().max(1));
    let memory = own_interval.map_or(0.0, |own| all.memory * interval as f64 / own as f64);
    let share =
        if all.cpu + all.memory > 0.0 { (cpu + memory) / (all.cpu + all.memory) } else { 1.0 };
    Spent { cpu, memory, own_threads: all.own_threads * share, ..all }
}
