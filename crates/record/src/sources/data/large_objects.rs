//! Where a JVM's large arrays and its off-heap memory were allocated.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::process::{Cause, Event};
use crate::sink::Place;
use crate::time::RateLimiter;
use crate::unwind::Trace;

/// The weight of a smaller block's sample is more than its size.
const LARGE_BLOCK: u64 = 1 << 20;

struct Array {
    /// The agent's weak reference, which the collector keeps current.
    handle: u64,
    site: Arc<Trace>,
    field: Option<Arc<str>>,
}

#[derive(Default)]
pub struct LargeObjects {
    /// By the agent's ids.
    arrays: FxHashMap<u64, Array>,
    /// The ids by address, as of the last search.
    addresses: FxHashMap<u64, u64>,
    searching: RateLimiter,
    /// With their sizes, by address.
    off_heap: BTreeMap<u64, (u64, Arc<Trace>)>,
}

impl LargeObjects {
    pub fn on_sample(&mut self, cause: &Cause, trace: &Arc<Trace>) {
        match *cause {
            Cause::LargeArray { object, handle, ref field } => {
                let field = (!field.is_empty()).then(|| field.as_str().into());
                self.arrays.insert(object, Array { handle, site: trace.clone(), field });
                self.searching = RateLimiter::default();
            }
            Cause::NativeAlloc { address, bytes, .. } if bytes >= LARGE_BLOCK => {
                self.off_heap.insert(address, (bytes, trace.clone()));
            }
            _ => {}
        }
    }

    pub fn on_event(&mut self, event: &Event) {
        match event {
            Event::Freed { object } => _ = self.arrays.remove(object),
            Event::NativeFreed { address, .. } => _ = self.off_heap.remove(address),
            _ => {}
        }
    }

    /// The site of the array at `address`, and the field that it was stored in. `follow` reads a handle.
    pub fn origin_of(
        &mut self,
        address: u64,
        mut follow: impl FnMut(u64) -> Option<u64>,
    ) -> Option<(Arc<Trace>, Option<Arc<str>>)> {
        let known = self.addresses.get(&address).and_then(|id| self.arrays.get(id));
        if known.is_none_or(|array| follow(array.handle) != Some(address)) {
            let search = || self.arrays.iter().filter_map(|(&id, array)| Some((follow(array.handle)?, id))).collect();
            self.addresses = self.searching.run(search)?;
        }
        let array = self.arrays.get(self.addresses.get(&address)?)?;
        Some((array.site.clone(), array.field.clone()))
    }

    pub fn off_heap_at(&self, address: u64) -> Option<Place> {
        let (&start, (size, site)) = self.off_heap.range(..=address).next_back()?;
        (address - start < *size).then(|| Place::OffHeap { site: site.clone(), offset: address - start, size: *size })
    }
}
