//! Writes the events of accelerators. Thousands share one trace and one path, so each is named once for a report.

use std::sync::Arc;

use ascribe_accel::{Charge, Path, Quantity};
use ascribe_attach::is_agent;
use ascribe_model::{Attributes, Batch, Event, Id, Mode, Symbol, SymbolKind, device};
use rustc_hash::FxHashMap;

use super::{Scribe, bounded};
use crate::decode::Trace;

/// The JDK's frames between a Java method and the native function that it calls.
const DOWNCALL_PACKAGES: [&str; 2] = ["java.lang.invoke.", "jdk.internal.foreign."];

impl Scribe {
    /// The path down to the program's call, without what only shows how the stack was captured.
    fn caller(&mut self, track: Id, trace: &Trace) -> Option<Id> {
        self.path.clear();
        self.namer.name(trace, &mut self.catalog, &mut self.path);
        let is = |frame: &Id, test: fn(&Symbol) -> bool| self.catalog.symbol_of(*frame).is_some_and(test);
        let ours =
            self.path.iter().position(|it| is(it, |it| is_agent(&it.module) || it.module.starts_with("libcupti.")));
        self.path.truncate(ours.unwrap_or(usize::MAX));
        let is_downcall = |it: &Symbol| {
            it.kind == SymbolKind::Stub || DOWNCALL_PACKAGES.iter().any(|start| it.name.starts_with(start))
        };
        while self.path.pop_if(|frame| is(frame, is_downcall)).is_some() {}
        self.catalog.use_path(track, &self.path)
    }

    fn kernel_path(&mut self, path: &Path) -> Option<Id> {
        let frame = |name: &Arc<str>| {
            let kind = if &**name == device::NO_KERNEL { SymbolKind::Marker } else { SymbolKind::Other };
            self.catalog.frame(Symbol::new(kind, &**name, "", ""), 0, Mode::Plain)
        };
        let frames: Vec<_> = path.iter().map(frame).collect();
        self.catalog.use_path(Id::default(), &frames)
    }

    fn metric(&mut self, quantity: Quantity) -> Id {
        *self.device_metrics[quantity as usize].get_or_insert_with(|| {
            self.catalog.define(Batch { metrics: vec![quantity.metric()], ..Batch::default() });
            quantity.metric().id
        })
    }

    pub(super) fn add_charges(&mut self, charges: &[Charge<Arc<Trace>>]) {
        let (mut callers, mut paths, mut attributes) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for Charge { quantity, time, duration, value, origin, path, link, attribute } in charges {
            let track = origin.track.id;
            self.catalog.recall_track(&origin.track);
            let event = Event {
                time: ((*time).min(1 << 62) as i64).saturating_add(self.epoch_offset),
                duration: duration.map(bounded),
                track,
                metric: self.metric(*quantity),
                value: bounded(*value),
                code: origin
                    .stack
                    .as_ref()
                    .and_then(|it| *callers.entry(Arc::as_ptr(it)).or_insert_with(|| self.caller(track, it))),
                kernel: path.as_ref().and_then(|it| *paths.entry(it.as_ptr()).or_insert_with(|| self.kernel_path(it))),
                link: link.map(Id),
                attributes: attribute.as_ref().map(|it @ (key, text)| {
                    *attributes
                        .entry(it)
                        .or_insert_with(|| self.catalog.use_attributes(Attributes::new([(*key, &**text)])))
                }),
                ..Event::default()
            };
            self.catalog.add_event(event);
        }
    }
}
