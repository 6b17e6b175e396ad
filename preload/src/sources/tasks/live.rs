//! The requests that are under way, by address and by context. Most end before the next begins,
//! so the latest is kept apart, and costs no lookup.

use ljprof_core::labels;
use rustc_hash::FxHashMap;

use crate::registry::tasks::{Suspension, Task, Tasks};

pub struct Request {
    pub task: &'static Task,
    pub address: u64,
    /// What the server names when it ends the request's coroutines, or 0 if it has none.
    pub context: u64,
    /// How many of its handlers are running, one within another.
    pub depth: u32,
    /// Where the texts of its task's labels were taken from.
    phase: &'static [u8],
    pub uri: (usize, usize),
    /// By coroutine.
    pub waiting: Vec<(u64, &'static Suspension)>,
}

impl Request {
    #[inline]
    pub fn set_phase(&mut self, tasks: &Tasks, phase: &'static [u8]) {
        if !std::ptr::eq::<[u8]>(std::mem::replace::<&[u8]>(&mut self.phase, phase), phase) {
            tasks.set_role(self.task, labels::PHASE, phase);
        }
    }
}

#[derive(Default)]
pub struct Live {
    latest: Option<Box<Request>>,
    others: FxHashMap<u64, Box<Request>>,
    /// The addresses of `others`.
    by_context: FxHashMap<u64, u64>,
    /// It has room for all that have been made.
    #[allow(clippy::vec_box, reason = "they move to the map and back")]
    spares: Vec<Box<Request>>,
}

impl Live {
    /// Whether `get` and `get_or_begin` can do without allocating.
    #[inline]
    pub fn has_room(&self) -> bool {
        !self.spares.is_empty()
            && self.others.len() + 1 < self.others.capacity()
            && self.by_context.len() + 1 < self.by_context.capacity()
    }

    pub fn make_room(&mut self) {
        self.others.reserve(2);
        self.by_context.reserve(2);
        if self.spares.is_empty() {
            self.spares.reserve(self.others.len() + 2);
            let (task, waiting) = (Box::leak(Box::default()), Vec::new());
            let spare = Request {
                task,
                address: 0,
                context: 0,
                depth: 0,
                phase: b"",
                uri: (0, 0),
                waiting,
            };
            self.spares.push(Box::new(spare));
        }
    }

    #[inline]
    pub fn get(&mut self, address: u64) -> Option<&mut Request> {
        match &mut self.latest {
            Some(latest) if latest.address == address => Some(latest),
            _ => self.others.get_mut(&address).map(|it| &mut **it),
        }
    }

    /// And whether it is new.
    #[inline]
    pub fn get_or_begin(&mut self, address: u64, context: u64) -> Option<(&mut Request, bool)> {
        let is_new = self.get(address).is_none();
        if is_new {
            let mut new = self.spares.pop()?;
            (new.address, new.context, new.uri) = (address, 0, (0, 0));
            if let Some(older) = self.latest.replace(new) {
                if older.context != 0 {
                    self.by_context.insert(older.context, older.address);
                }
                self.others.insert(older.address, older);
            }
        }
        let request = match &mut self.latest {
            Some(latest) if latest.address == address => latest,
            _ => {
                let other = self.others.get_mut(&address)?;
                if context != 0 && context != other.context {
                    self.by_context.remove(&other.context);
                    self.by_context.insert(context, address);
                }
                other
            }
        };
        if context != 0 {
            request.context = context;
        }
        Some((request, is_new))
    }

    /// Gives the address of the request that had it.
    #[inline]
    pub fn forget_context(&mut self, context: u64) -> Option<u64> {
        let address = match &self.latest {
            Some(latest) if latest.context == context => latest.address,
            _ => self.by_context.remove(&context)?,
        };
        self.get(address)?.context = 0;
        Some(address)
    }

    #[inline]
    pub fn release_if_over(&mut self, address: u64) -> Option<()> {
        (self.get(address)?.depth == 0).then_some(())?;
        let latest = self.latest.take_if(|it| it.address == address);
        self.spares.push(latest.or_else(|| self.others.remove(&address))?);
        Some(())
    }
}
