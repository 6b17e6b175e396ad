//! The live blocks of one VM, which of them have survived a collection, and who pays for them.

use rustc_hash::FxHashMap;

use super::account::Account;
use super::growth::Moment;
use super::labelling::SetId;
use super::observer::{Allocation, End, HeldObserver};
use super::peak::Peak;
use super::tree::Slot;
use super::{Blocks, Metric, VmKey, Weights};
use crate::blocks::BlockMap;
use crate::event::{Block, HeapKind, Interval, StackId};
use crate::generations::{Age, Generation, Generations};

/// With no collector to judge by, a block is short-lived if it is freed within this time.
const SHORT_LIFE_NANOS: u64 = 1_000_000_000;

/// What the heaps of one process share.
#[derive(Default)]
pub struct Scope<'a> {
    pub kind: HeapKind,
    pub peak: Peak,
    /// Whether the selected time has begun. Until then blocks are followed, but nothing counts.
    pub has_begun: bool,
    pub observer: Option<HeldObserver<'a>>,
    pub by_labels: Vec<Weights>,
}

impl Scope<'_> {
    #[inline]
    pub fn of_labels(&mut self, set: SetId) -> &mut Weights {
        if set as usize >= self.by_labels.len() {
            self.by_labels.resize(set as usize + 1, Weights::default());
        }
        &mut self.by_labels[set as usize]
    }
}

/// A block, and how often the file's interval had been doubled when it was chosen.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub block: Block,
    pub doublings: u8,
}

/// A block's size and its doublings, in one word since there can be millions.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Heft(u64);

impl Heft {
    const SIZE_BITS: u32 = 56;

    #[inline(always)]
    fn of(Sampled { block, doublings }: Sampled) -> Self {
        Self(block.size | u64::from(doublings) << Self::SIZE_BITS)
    }

    /// `interval` is that of its file.
    #[inline(always)]
    fn weight(self, interval: Interval) -> Blocks {
        let (size, doublings) = (self.0 % (1 << Self::SIZE_BITS), self.0 >> Self::SIZE_BITS);
        Blocks::of(size, interval.doubled(doublings as u8))
    }
}

#[derive(Clone, Copy)]
struct LiveBlock {
    heft: Heft,
    born_nanos: u64,
    account: u32,
    generation: Generation,
}

pub struct Heap {
    pub vm: VmKey,
    /// Tells it from every other heap of the profile; never 0.
    serial: u32,
    pub nanos: u64,
    /// Whether its own `Event::Heap` tell the time.
    pub keeps_time: bool,
    /// Whether some file did not carry over all that the one before it held live.
    pub has_lost_blocks: bool,
    interval: Interval,
    blocks: BlockMap<LiveBlock>,
    /// Those of the file before, until this one has said which of them it carries over.
    earlier: Option<(BlockMap<LiveBlock>, Interval)>,
    is_carrying: bool,
    accounts: Vec<Account>,
    account_of_stack: FxHashMap<StackId, u32>,
    /// The accounts that have blocks of these ages, so that a collection visits no others.
    young: Vec<u32>,
    marked: Vec<u32>,
    generations: Generations,
    now: Moment,
    allocated_when_marked: f64,
    /// That of the last completed collection, after which nothing can be seen to grow.
    last_verdict: Moment,
}

impl Heap {
    pub fn new(vm: VmKey, serial: u32, interval: Interval) -> Self {
        Self {
            vm,
            serial,
            nanos: 0,
            keeps_time: false,
            has_lost_blocks: false,
            interval,
            blocks: BlockMap::default(),
            earlier: None,
            is_carrying: false,
            accounts: Vec::new(),
            account_of_stack: FxHashMap::default(),
            young: Vec::new(),
            marked: Vec::new(),
            generations: Generations::default(),
            now: Moment::default(),
            allocated_when_marked: 0.0,
            last_verdict: Moment::default(),
        }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let earlier = self.earlier.as_ref().map_or(0, |(blocks, _)| blocks.bytes());
        size_of::<Self>()
            + self.blocks.bytes()
            + earlier
            + self.accounts.len() * size_of::<Account>()
    }

    pub fn account(&mut self, slot: &mut Slot) -> &mut Account {
        let number = self.account_number(slot);
        &mut self.accounts[number as usize]
    }

    #[inline(always)]
    pub fn allocate(&mut self, slot: &mut Slot, sampled: Sampled, scope: &mut Scope) {
        self.settle(scope);
        let weight = Heft::of(sampled).weight(self.interval);
        self.now.allocated += weight.bytes.value;
        if !slot.is_selected() {
            return self.free(sampled.block.address, scope);
        }
        let account = self.hold(slot, sampled, weight, self.generations.current(), scope);
        if scope.has_begun {
            let weights = &mut self.accounts[account as usize].weights;
            weights[Metric::AllocBytes] += weight.bytes;
            weights[Metric::AllocCount] += weight.count;
            scope.of_labels(slot.labels)[Metric::AllocBytes] += weight.bytes;
            scope.peak.consider(self.nanos);
            self.announce(slot.stack, weight, false, scope);
        }
    }

    #[inline(always)]
    pub fn free(&mut self, address: u64, scope: &mut Scope) {
        self.settle(scope);
        let Some(block) = self.blocks.remove(address) else { return };
        let weight = self.end(block, self.interval, scope);
        let was_short_lived = match scope.kind {
            HeapKind::Lua => self.age(block) != Age::Retained,
            _ => {
                block.generation != Generation::INHERITED
                    && self.nanos - block.born_nanos < SHORT_LIFE_NANOS
            }
        };
        if scope.has_begun && was_short_lived {
            self.accounts[block.account as usize].garbage += weight;
        }
    }

    /// A later file of the same VM begins. What that does not carry over is live no more.
    pub fn next_file(&mut self, interval: Interval, scope: &mut Scope) {
        self.settle(scope);
        self.earlier = Some((std::mem::take(&mut self.blocks), self.interval));
        (self.interval, self.is_carrying, self.keeps_time) = (interval, true, false);
    }

    pub fn carry(&mut self, slot: &mut Slot, sampled: Sampled, retained: bool, scope: &mut Scope) {
        if !slot.is_selected() {
            return;
        }
        self.is_carrying = true;
        let (block, heft) = (sampled.block, Heft::of(sampled));
        let (weight, account) = (heft.weight(self.interval), self.account_number(slot));
        if let Some((earlier, interval)) = &mut self.earlier
            && let (Some(mut known), interval) = (earlier.remove(block.address), *interval)
        {
            if (known.heft, known.account, interval) == (heft, account, self.interval) {
                let age = self.age(known);
                if retained && age != Age::Retained {
                    self.accounts[account as usize].remove(weight.bytes, age);
                    self.accounts[account as usize].add_retained(weight.bytes);
                    known.generation = Generation::INHERITED;
                }
                return self.insert(block.address, known, scope);
            }
            self.end(known, interval, scope);
        }
        let generation = if retained { Generation::INHERITED } else { self.generations.current() };
        self.hold(slot, sampled, weight, generation, scope);
        if scope.has_begun {
            self.announce(slot.stack, weight, true, scope);
        }
    }

    /// The file ended before it had said what it carries over, so the one before still holds.
    pub fn keep_earlier(&mut self, scope: &mut Scope) {
        if let Some((earlier, _)) = self.earlier.take_if(|(_, interval)| *interval == self.interval)
        {
            earlier.iter().for_each(|(address, block)| self.insert(address, block, scope));
        }
    }

    /// Ends the carrying over, if any is under way.
    #[inline(always)]
    pub fn settle(&mut self, scope: &mut Scope) {
        if self.is_carrying {
            self.finish_carrying(scope);
        }
    }

    #[cold]
    fn finish_carrying(&mut self, scope: &mut Scope) {
        self.is_carrying = false;
        if let Some((earlier, interval)) = self.earlier.take() {
            self.has_lost_blocks |= earlier.iter().next().is_some();
            earlier.iter().for_each(|(_, block)| _ = self.end(block, interval, scope));
        }
        self.accounts.iter_mut().for_each(|account| account.inherit(self.now));
        if scope.has_begun {
            scope.peak.consider(self.nanos);
        }
    }

    /// The selected time begins, and what is live is inherited.
    pub fn begin(&mut self, nanos: u64, scope: &mut Scope) {
        (self.now, self.allocated_when_marked, self.last_verdict) = Default::default();
        self.nanos = self.nanos.max(nanos);
        self.accounts.iter_mut().for_each(Account::restart);
        for block in self.blocks.values_mut() {
            block.born_nanos = self.nanos;
            if scope.kind != HeapKind::Lua && self.generations.has_survived(block.generation) {
                block.generation = Generation::INHERITED;
            }
        }
        for (_, block) in self.blocks.iter() {
            let stack = self.accounts[block.account as usize].stack;
            self.announce(stack, block.heft.weight(self.interval), true, scope);
        }
    }

    pub fn marked(&mut self, scope: &mut Scope) {
        self.settle(scope);
        self.generations.marked();
        self.allocated_when_marked = self.now.allocated;
        let young = self.young.drain(..);
        self.marked.extend(young.filter(|&account| self.accounts[account as usize].marked()));
    }

    /// Whether this completes a collection: one whose marking was not seen does not.
    pub fn swept(&mut self, scope: &mut Scope) -> bool {
        self.settle(scope);
        if !self.generations.awaits_sweep() {
            return false;
        }
        self.generations.swept();
        self.now.collections += 1.0;
        self.last_verdict = Moment { allocated: self.allocated_when_marked, ..self.now };
        for account in self.marked.drain(..) {
            self.accounts[account as usize].swept(self.now.collections);
        }
        true
    }

    /// For a heap with no collector: all that is live now counts as retained.
    pub fn take_stock(&mut self, scope: &mut Scope) {
        self.marked(scope);
        self.swept(scope);
        if let (Some(observer), true) = (&mut scope.observer, scope.has_begun) {
            observer.heap(self.nanos, self.vm, scope.peak.bytes as u64);
        }
    }

    /// Its blocks stay in the live metrics, but add to no later peak.
    pub fn close(mut self, scope: &mut Scope) -> (Vec<Account>, Moment) {
        for (_, block) in self.blocks.iter() {
            let (weight, age) = (block.heft.weight(self.interval), self.age(block));
            let Account { weights, holding, .. } = &mut self.accounts[block.account as usize];
            holding.remove(weight.bytes, &mut scope.peak);
            weights[Metric::LiveBytes] += weight.bytes;
            weights[Metric::LiveCount] += weight.count;
            if age == Age::Retained {
                weights[Metric::RetainedBytes] += weight.bytes;
            }
        }
        (self.accounts, self.last_verdict)
    }

    #[inline(always)]
    fn hold(
        &mut self,
        slot: &mut Slot,
        sampled: Sampled,
        weight: Blocks,
        generation: Generation,
        scope: &mut Scope,
    ) -> u32 {
        let number = self.account_number(slot);
        let block = LiveBlock {
            heft: Heft::of(sampled),
            born_nanos: self.nanos,
            account: number,
            generation,
        };
        self.insert(sampled.block.address, block, scope);
        let account = &mut self.accounts[number as usize];
        account.holding.add(weight.bytes, &mut scope.peak);
        if generation == Generation::INHERITED {
            account.add_retained(weight.bytes);
        } else if account.add_young(weight.bytes, self.now.allocated) {
            self.young.push(number);
        }
        number
    }

    /// A block that had this address must have been freed unseen.
    #[inline(always)]
    fn insert(&mut self, address: u64, block: LiveBlock, scope: &mut Scope) {
        if let Some(replaced) = self.blocks.insert(address, block) {
            self.end(replaced, self.interval, scope);
        }
    }

    #[inline(always)]
    fn end(&mut self, block: LiveBlock, interval: Interval, scope: &mut Scope) -> Blocks {
        let (weight, age) = (block.heft.weight(interval), self.age(block));
        let account = &mut self.accounts[block.account as usize];
        account.holding.remove(weight.bytes, &mut scope.peak);
        account.remove(weight.bytes, age);
        if let (Some(observer), true) = (&mut scope.observer, scope.has_begun) {
            let (stack, born_nanos) = (account.stack, block.born_nanos);
            observer.end(End { nanos: self.nanos, vm: self.vm, stack, weight, born_nanos });
        }
        weight
    }

    #[inline(always)]
    fn announce(&self, stack: StackId, weight: Blocks, inherited: bool, scope: &mut Scope) {
        if let Some(observer) = &mut scope.observer {
            let (nanos, vm) = (self.nanos, self.vm);
            observer.allocation(Allocation { nanos, vm, stack, weight, inherited });
        }
    }

    #[inline(always)]
    fn age(&self, block: LiveBlock) -> Age {
        self.generations.age(block.generation)
    }

    #[inline(always)]
    fn account_number(&mut self, slot: &mut Slot) -> u32 {
        if slot.last_use.0 != self.serial {
            slot.last_use = (self.serial, self.find_account(slot.stack));
        }
        slot.last_use.1
    }

    fn find_account(&mut self, stack: StackId) -> u32 {
        *self.account_of_stack.entry(stack).or_insert_with(|| {
            self.accounts.push(Account::new(stack));
            self.accounts.len() as u32 - 1
        })
    }
}
