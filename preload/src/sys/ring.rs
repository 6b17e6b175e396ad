//! A queue of words between one producer and one consumer. The producer's side is signal-safe.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use memmap2::MmapMut;

use super::arch::page_size;
use super::errno::Errno;
use super::waker::Waker;
use super::{clock, failure, mapping};

/// How long a patient producer waits for a consumer that makes no progress.
const PATIENCE_NANOS: u64 = 2 * clock::SECOND;
/// The consumer is woken each time that this part of the ring has been written.
const WAKE_FRACTION: u64 = 16;

fn page_words() -> u64 {
    page_size() as u64 / 8
}

#[derive(Default)]
#[repr(align(128))]
struct Alone(AtomicU64);

struct Ring {
    map: MmapMut,
    /// Positions count words, and never wrap.
    head: Alone,
    tail: Alone,
    /// Where the producer last rewound to. Nothing before it is unread.
    floor: AtomicU64,
    gives_pages_back: AtomicBool,
    dropped: AtomicU64,
    consumer: &'static Waker,
}

/// One side's own handle on the words, which saves it two loads at each.
struct Words {
    start: usize,
    mask: u64,
    ring: Arc<Ring>,
}

impl Words {
    fn of(ring: &Arc<Ring>) -> Self {
        Self {
            start: ring.map.as_ptr() as usize,
            mask: ring.map.len() as u64 / 8 - 1,
            ring: ring.clone(),
        }
    }

    #[inline(always)]
    fn capacity(&self) -> u64 {
        self.mask + 1
    }

    #[inline(always)]
    fn at(&self, position: u64) -> &AtomicU64 {
        // SAFETY: the mapping is aligned and kept by `ring`, the index is within it, and all access is atomic.
        unsafe { &*(self.start as *const AtomicU64).add((position & self.mask) as usize) }
    }
}

pub fn new(bytes: usize, consumer: &'static Waker) -> io::Result<(Producer, Consumer)> {
    let map = MmapMut::map_anon(bytes.next_power_of_two())
        .inspect_err(|_| failure::run_out_of_memory())?;
    // One huge page would cost more memory than a quiet stream ever touches.
    let _ = map.advise(memmap2::Advice::NoHugePage);
    let ring = Arc::new(Ring {
        map,
        head: Alone::default(),
        tail: Alone::default(),
        floor: 0.into(),
        gives_pages_back: false.into(),
        dropped: 0.into(),
        consumer,
    });
    let producer = Producer {
        limit: Words::of(&ring).capacity(),
        words: Words::of(&ring),
        position: 0,
        published: 0,
        plain_until: 0,
        next_wake: 0,
        next_rewind: 0,
        has_overflowed: false,
        gave_up_at: None,
        is_patient: false,
    };
    Ok((producer, Consumer { words: Words::of(&ring), position: 0, end: 0, kept_from: None }))
}

pub struct Producer {
    words: Words,
    position: u64,
    published: u64,
    /// The first position that is not known to be free.
    limit: u64,
    /// Up to here there is room, and nobody is to be woken.
    plain_until: u64,
    next_wake: u64,
    next_rewind: u64,
    has_overflowed: bool,
    /// Where the consumer was when we last tired of waiting for it.
    gave_up_at: Option<u64>,
    /// Whether to wait for room, sooner than drop a record.
    pub is_patient: bool,
}

impl Producer {
    #[inline(always)]
    pub fn put(&mut self, word: u64) {
        if self.position < self.limit || self.make_room() {
            self.words.at(self.position).store(word, Relaxed);
            self.position += 1;
        }
    }

    /// Adds a whole event, if that takes nothing but stores.
    #[inline(always)]
    pub fn try_event(&mut self, event: [u64; 2]) -> bool {
        let (start, end) = (self.position, self.position + 2);
        let is_plain = end <= self.plain_until;
        if is_plain {
            self.words.at(start).store(event[0], Relaxed);
            self.words.at(start + 1).store(event[1], Relaxed);
            (self.position, self.published) = (end, end);
            self.words.ring.head.0.store(end, Release);
        }
        is_plain
    }

    pub fn wake_consumer(&self) {
        self.words.ring.consumer.wake();
    }

    #[cold]
    fn make_room(&mut self) -> bool {
        let _errno = Errno::keep();
        self.plain_until = 0;
        let deadline = clock::now() + PATIENCE_NANOS;
        while !self.has_overflowed {
            let tail = self.words.ring.tail.0.load(Acquire);
            self.limit = tail.max(self.words.ring.floor.load(Relaxed)) + self.words.capacity();
            if self.position < self.limit {
                return true;
            }
            self.wake_consumer();
            if !self.is_patient || self.gave_up_at == Some(tail) || clock::now() > deadline {
                self.gave_up_at = self.is_patient.then_some(tail);
                self.has_overflowed = true;
            } else {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        false
    }

    /// Shows the consumer the records so far, unless one of them did not fit.
    #[inline(always)]
    pub fn publish(&mut self) {
        if !self.has_overflowed {
            self.published = self.position;
            self.words.ring.head.0.store(self.position, Release);
        }
    }

    /// Ends an event. False if it was dropped, with every record since the last to be published.
    pub fn commit(&mut self) -> bool {
        if self.has_overflowed {
            (self.position, self.has_overflowed) = (self.published, false);
            self.words.ring.dropped.fetch_add(1, Relaxed);
            return false;
        }
        let before = self.published;
        if self.position >= self.next_rewind && !self.is_patient {
            self.rewind(before);
        }
        self.publish();
        if self.position >= self.next_wake {
            self.next_wake = self.position + self.words.capacity() / WAKE_FRACTION;
            self.wake_consumer();
        }
        self.words.ring.consumer.nudge();
        self.plain_until = if self.is_patient { self.limit.min(self.next_wake) } else { 0 };
        true
    }

    /// While the consumer keeps up, stays in the first pages: the rest then take no memory.
    /// It moves the event at `before`, and only if nothing else is unread, so no room is lost.
    fn rewind(&mut self, before: u64) {
        let capacity = self.words.capacity();
        let part = capacity / WAKE_FRACTION;
        let lap = self.position & !(capacity - 1);
        if self.position - lap < part {
            self.next_rewind = lap + part;
        } else if before >= lap
            && self.words.ring.tail.0.load(Acquire) == before
            && !self.words.ring.gives_pages_back.load(Relaxed)
        {
            let floor = lap + capacity;
            for (from, to) in (before..self.position).zip(floor..) {
                self.words.at(to).store(self.words.at(from).load(Relaxed), Relaxed);
            }
            self.words.ring.floor.store(floor, Relaxed);
            self.position += floor - before;
        }
    }
}

pub struct Consumer {
    words: Words,
    position: u64,
    end: u64,
    /// If pages go back to the kernel, the position of the first that has not.
    kept_from: Option<u64>,
}

impl Consumer {
    /// Takes in what has been published, and says whether any of it is unread.
    pub fn refill(&mut self) -> bool {
        self.end = self.words.ring.head.0.load(Acquire);
        self.position = self.position.max(self.words.ring.floor.load(Relaxed));
        self.has_more()
    }

    #[inline(always)]
    pub fn has_more(&self) -> bool {
        self.position < self.end
    }

    #[inline(always)]
    pub fn take(&mut self) -> u64 {
        self.position += 1;
        self.words.at(self.position - 1).load(Relaxed)
    }

    /// Gives back the room of what has been read.
    pub fn release(&mut self) {
        let Some(mut from) = self.kept_from else {
            return self.words.ring.tail.0.store(self.position, Release);
        };
        // A ring of a few pages cannot wait for a whole one to be read.
        let step = page_words().min(self.words.capacity() / 4);
        let (to, capacity) = (self.position & !(step - 1), self.words.capacity());
        if self.has_more() && to - from < capacity / WAKE_FRACTION {
            return;
        }
        while from < to {
            let until = to.min((from + 1).next_multiple_of(capacity));
            // SAFETY: these words have been read, and the producer does not yet know them free.
            unsafe {
                mapping::discard(self.words.at(from).as_ptr().cast(), (until - from) as usize * 8)
            };
            from = until;
        }
        self.kept_from = Some(to);
        self.words.ring.tail.0.store(to, Release);
    }

    /// Has a ring that is still empty keep no page once it has been read, at the price of a fault
    /// for each page that is written.
    pub fn give_pages_back(&mut self) {
        self.kept_from = Some(0);
        self.words.ring.gives_pages_back.store(true, Relaxed);
    }

    pub fn take_dropped(&self) -> u64 {
        let dropped = &self.words.ring.dropped;
        if dropped.load(Relaxed) == 0 { 0 } else { dropped.swap(0, Relaxed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(words: usize) -> (Producer, Consumer) {
        new(words * 8, Box::leak(Box::default())).unwrap()
    }

    /// An event is its length, and then its number so many times.
    fn send(producer: &mut Producer, number: u64, length: u64) -> bool {
        if length == 1 && producer.try_event([length, number]) {
            return true;
        }
        producer.put(length);
        (0..length).for_each(|_| producer.put(number));
        producer.commit()
    }

    fn receive(consumer: &mut Consumer, numbers: &mut Vec<u64>) {
        consumer.refill();
        while consumer.has_more() {
            let words: Vec<_> = (0..consumer.take()).map(|_| consumer.take()).collect();
            assert!(words.iter().all(|&word| word == words[0]), "torn: {words:?}");
            numbers.push(words[0]);
        }
        consumer.release();
    }

    #[test]
    fn an_event_comes_whole_and_in_order_or_is_counted_as_dropped() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut producer, mut consumer) = ring(512);
            let (mut sent, mut received) = (Vec::new(), Vec::new());
            for number in 0..3000 {
                if send(&mut producer, number, random.u64(1..20)) {
                    sent.push(number);
                }
                if random.u64(..=seed * 4) == 0 {
                    receive(&mut consumer, &mut received);
                }
            }
            receive(&mut consumer, &mut received);
            assert_eq!(received, sent, "seed {seed}");
            assert_eq!(consumer.take_dropped(), 3000 - sent.len() as u64);
            assert!(seed < 15 || sent.len() < 3000, "seed {seed} never filled the ring");
        }
    }

    #[test]
    fn a_patient_producer_loses_nothing_to_a_slow_thread() {
        let (mut producer, mut consumer) = ring(512);
        producer.is_patient = true;
        let (is_done, mut received) = (AtomicBool::new(false), Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..20_000).for_each(|number| _ = send(&mut producer, number, 1 + number % 3));
                is_done.store(true, Release);
            });
            while !is_done.load(Acquire) || consumer.refill() {
                receive(&mut consumer, &mut received);
                std::thread::sleep(Duration::from_micros(20));
            }
        });
        assert!(received.into_iter().eq(0..20_000));
    }

    #[test]
    fn giving_pages_back_loses_nothing() {
        for is_patient in [false, true] {
            let mut random = fastrand::Rng::with_seed(3);
            let (mut producer, mut consumer) = ring(1 << 15);
            producer.is_patient = is_patient;
            consumer.give_pages_back();
            let mut received = Vec::new();
            for number in 1..50_000 {
                assert!(send(&mut producer, number, random.u64(1..6)));
                if number % 100 == 0 || number == 49_999 {
                    receive(&mut consumer, &mut received);
                }
            }
            assert!(received.into_iter().eq(1..50_000));
            let kept = (0..1 << 15).filter(|&at| consumer.words.at(at).load(Relaxed) != 0);
            assert!(kept.count() as u64 <= page_words());
        }
    }

    #[test]
    fn the_whole_ring_is_there_whenever_the_consumer_stalls() {
        for before_stall in 0..300 {
            let (mut producer, mut consumer) = ring(512);
            let mut received = Vec::new();
            for number in 0..before_stall + 128 {
                assert!(send(&mut producer, number, 3), "{number}, after {before_stall}");
                if number < before_stall || number == before_stall + 127 {
                    receive(&mut consumer, &mut received);
                }
            }
            assert!(received.into_iter().eq(0..before_stall + 128));
        }
    }

    #[test]
    fn rewinding_under_another_threads_reads_loses_nothing() {
        let (mut producer, mut consumer) = ring(512);
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| {
                for number in 0..100_000 {
                    sent.extend(send(&mut producer, number, 2 + number % 5).then_some(number));
                    std::thread::yield_now();
                }
            });
            while !sender.is_finished() {
                receive(&mut consumer, &mut received);
                std::thread::yield_now();
            }
        });
        receive(&mut consumer, &mut received);
        assert!(received == sent);
    }

    #[test]
    fn a_consumer_that_keeps_up_leaves_most_of_the_ring_untouched() {
        let (mut producer, mut consumer) = ring(1 << 16);
        for number in 1..50_000 {
            assert!(send(&mut producer, number, 3));
            receive(&mut consumer, &mut Vec::new());
        }
        assert!((1 << 13..1 << 16).all(|at| consumer.words.at(at).load(Relaxed) == 0));
    }
}
