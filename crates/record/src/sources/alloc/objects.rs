//! The objects that a runtime has sampled, and the part of them that is live.
//!
//! An object is known to be garbage only at the next collection, and the program may be killed before. So until then it
//! counts if its call path's objects have tended to last.

use std::hash::BuildHasher;

use ascribe_model::Id;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::process::{ProcessKey, ProcessTable};
use crate::sink::{Code, Detail, Entry, Sink};
use crate::sources::levels::{Amount, Level};
use crate::sources::traces::SharedTraces;
use crate::unwind::Unwound;

/// A call path without a past counts once it has this many samples. One that is rarely sampled is most likely garbage.
const FEWEST_OF_NEW_PATH: u64 = 3;
const MOST_PATHS: usize = 50_000;

/// A thread, and the hash of a call path with a class.
type SiteKey = (Id, u64);

/// What has become of the objects of one call path and class.
#[derive(Clone, Copy, Default)]
struct Fates {
    young: u64,
    lasting: u64,
    freed: u64,
}

struct Site {
    level: Level,
    young: Amount,
    lasting: Amount,
}

struct Object {
    site: SiteKey,
    bytes: u64,
    has_survived: bool,
}

#[derive(Default)]
struct ProcessObjects {
    /// By the agent's ids, which it reuses.
    objects: FxHashMap<u64, Object>,
    sites: FxHashMap<SiteKey, Site>,
    fates: FxHashMap<u64, Fates>,
    has_collected: bool,
    has_changed: bool,
}

impl ProcessObjects {
    fn add(&mut self, id: u64, object: Object) {
        let (Some(site), fates) = (self.sites.get_mut(&object.site), self.fates.entry(object.site.1).or_default())
        else {
            return;
        };
        let (amount, count) = if object.has_survived {
            (&mut site.lasting, &mut fates.lasting)
        } else {
            (&mut site.young, &mut fates.young)
        };
        amount.add(object.bytes);
        *count += 1;
        self.objects.insert(id, object);
        self.has_changed = true;
    }

    fn remove(&mut self, id: u64) -> Option<Object> {
        let object = self.objects.remove(&id)?;
        let (site, fates) = (self.sites.get_mut(&object.site)?, self.fates.get_mut(&object.site.1)?);
        let (amount, count) = if object.has_survived {
            (&mut site.lasting, &mut fates.lasting)
        } else {
            (&mut site.young, &mut fates.young)
        };
        amount.remove(object.bytes);
        *count -= 1;
        self.has_changed = true;
        Some(object)
    }

    fn report(&mut self, time: u64, process: ProcessKey, sink: &mut Sink) {
        if !std::mem::take(&mut self.has_changed) {
            return;
        }
        self.sites.retain(|(_, path), site| {
            let Fates { young, lasting, freed } = self.fates.get(path).copied().unwrap_or_default();
            let is_new_path = lasting + freed == 0;
            let counts_young =
                if is_new_path { !self.has_collected || young >= FEWEST_OF_NEW_PATH } else { lasting >= freed };
            let counted = if counts_young { site.young } else { Amount::default() };
            let value = site.lasting.value.saturating_add(counted.value);
            site.level.amount = Amount { value, samples: site.lasting.samples + counted.samples };
            site.level.report(time, process, sink);
            site.young.samples + site.lasting.samples > 0
        });
        if self.fates.len() > MOST_PATHS + self.objects.len() {
            self.fates.retain(|_, fates| fates.young + fates.lasting > 0);
        }
    }
}

pub struct Objects {
    allocated: Id,
    live: Id,
    processes: FxHashMap<ProcessKey, ProcessObjects>,
    traces: SharedTraces,
}

impl Objects {
    pub fn new(allocated: Id, live: Id) -> Self {
        Self { allocated, live, processes: FxHashMap::default(), traces: SharedTraces::default() }
    }

    /// `followed` has the object's id, and the live bytes that it stands for.
    pub fn allocated(
        &mut self,
        (Unwound { sample, trace, .. }, process): (&Unwound, ProcessKey),
        class: String,
        bytes: u64,
        followed: Option<(u64, u64)>,
        sink: &mut Sink,
    ) {
        let path = FxBuildHasher.hash_one((trace, &class));
        let code = Code::JavaStack(self.traces.share(trace).0);
        let entry = Entry::sample(sample.time, self.allocated, bytes, code).with(Detail::Class(class));
        if let Some((id, bytes)) = followed {
            let (objects, site) = (self.processes.entry(process).or_default(), (sample.track.id, path));
            objects.remove(id);
            objects.sites.entry(site).or_insert_with(|| Site {
                level: Level::new(sample.track.clone(), Entry { metric: self.live, ..entry.clone() }),
                young: Amount::default(),
                lasting: Amount::default(),
            });
            objects.add(id, Object { site, bytes, has_survived: false });
        }
        sink.emit(&sample.track, entry);
    }

    pub fn survived(&mut self, process: ProcessKey, id: u64, bytes: u64) {
        if let Some(objects) = self.processes.get_mut(&process)
            && let Some(object) = objects.remove(id)
        {
            objects.add(id, Object { bytes, has_survived: true, ..object });
        }
    }

    pub fn freed(&mut self, process: ProcessKey, id: u64) {
        if let Some(objects) = self.processes.get_mut(&process)
            && let Some(object) = objects.remove(id)
        {
            objects.fates.entry(object.site.1).or_default().freed += 1;
            objects.has_collected = true;
        }
    }

    pub fn report(&mut self, time: u64, sink: &mut Sink) {
        for (&process, objects) in &mut self.processes {
            objects.report(time, process, sink);
        }
    }

    pub fn forget_ended(&mut self, processes: &ProcessTable) {
        self.processes.retain(|&key, _| processes.by_key(key).is_some());
        self.traces.forget_unused();
    }
}
