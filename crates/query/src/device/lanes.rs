//! Each command as a box on its queue, and what the launching threads did beside it.

use std::collections::BTreeMap;

use ascribe_model::{Id, Role, marker, metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::sites::Sites;
use super::{Item, Scope};
use crate::{Axis, Profile, Query, Window};

const MOST_LANES: usize = 64;

/// A track's index, and a time.
type Moment = (u32, i64);

/// Leads from a command to the call that caused it.
#[derive(Default)]
pub(crate) struct Links {
    calls: FxHashMap<Id, Moment>,
    commands: FxHashMap<Moment, Id>,
}

impl Links {
    pub fn add(&mut self, link: Id, role: Role, moment: Moment) {
        if role == Role::Device {
            self.commands.insert(moment, link);
        } else {
            self.calls.insert(link, moment);
        }
    }

    fn call_of(&self, command: Moment) -> Option<Moment> {
        self.calls.get(self.commands.get(&command)?).copied()
    }
}

/// One event, or several that are too close to be drawn apart. Times are offsets from the profile's origin.
#[derive(Serialize)]
struct Block {
    start: i64,
    duration: i64,
    /// How much of it they took.
    busy: i64,
    count: usize,
    /// These are of the longest: its metric, and indexes of texts.
    metric: &'static str,
    name: usize,
    path: usize,
    /// The lane and the time of the call that caused the first.
    from: Option<(usize, i64)>,
    #[serde(skip)]
    longest: i64,
}

#[derive(Serialize)]
struct Lane<'p> {
    name: &'p str,
    process: &'p str,
    tid: i64,
    is_device: bool,
    blocks: Vec<Block>,
}

#[derive(Default, Serialize)]
pub struct Commands<'p> {
    /// Each process's threads, then its queues.
    lanes: Vec<Lane<'p>>,
    hidden_lanes: usize,
    texts: Vec<String>,
}

impl Profile {
    /// What passes the query's filters in `range`, in about `limit` blocks at most.
    pub fn device_commands(&self, query: &Query, range: Window, limit: usize) -> Commands<'_> {
        let Some(range) = self.span.map(|span| span.intersect(range)) else { return Commands::default() };
        let Some(scope) = Scope::new(self, query, range) else {
            return Commands::default();
        };
        let mut tracks = BTreeMap::<u32, Vec<(&'static str, Item)>>::new();
        scope.visit(&[metric::LAUNCHES, metric::TRANSFERS], |item| _ = tracks.entry(item.track).or_default());
        for metric in [metric::KERNEL_TIME, metric::TRANSFER_TIME, metric::COMPILE_TIME, metric::DEVICE_WAIT] {
            scope.visit(&[metric], |item| tracks.entry(item.track).or_default().push((metric, item)));
        }
        let mut tracks: Vec<_> = tracks.into_iter().collect();
        tracks.sort_by_key(|(_, items)| std::cmp::Reverse(items.len()));
        let hidden_lanes = tracks.split_off(MOST_LANES.min(tracks.len())).len();
        let track = |index: u32| &self.tracks[index as usize].track;
        tracks.sort_by_key(|&(index, _)| (scope.process(index), track(index).role == Role::Device, track(index).tid));
        let lane_of: FxHashMap<_, _> = tracks.iter().enumerate().map(|(lane, &(index, _))| (index, lane)).collect();

        let is_crowded = tracks.iter().map(|(_, items)| items.len()).sum::<usize>() > limit;
        let shortest = if is_crowded { range.length() / (limit / tracks.len()).max(1) as i64 } else { 0 };
        let (mut sites, mut texts, mut known) = (Sites::new(self, Axis::Line), Vec::new(), FxHashMap::default());
        let mut block = |metric, item: Item| {
            let mut text = |key, make: &mut dyn FnMut() -> String| {
                *known.entry(key).or_insert_with(|| {
                    texts.push(make());
                    texts.len() - 1
                })
            };
            let call = self.links.call_of((item.track, item.start));
            let (start, end) = (item.start.max(range.from), item.end.min(range.to));
            Block {
                start: start - self.origin,
                duration: end - start,
                busy: end - start,
                count: 1,
                metric,
                name: text((Some(metric), item.kernel), &mut || {
                    let place = scope.place(item.kernel);
                    if metric == metric::DEVICE_WAIT && place.name == marker::UNKNOWN {
                        return "wait".into();
                    }
                    place.task.map_or(place.name.into(), |task| format!("{task}: {}", place.name))
                }),
                path: text((None, item.code), &mut || {
                    let site = sites.of(item.code);
                    sites.text(site)
                }),
                from: call.and_then(|(track, time)| Some((*lane_of.get(&track)?, time - self.origin))),
                longest: item.end - item.start,
            }
        };
        let lane = |(index, mut items): (u32, Vec<(&'static str, Item)>)| {
            items.sort_by_key(|(_, item)| item.start);
            let mut blocks = Vec::<Block>::new();
            for new in items.into_iter().map(|(metric, item)| block(metric, item)) {
                match blocks.last_mut().filter(|last| new.start + new.duration - last.start < shortest) {
                    Some(last) => last.absorb(new),
                    None => blocks.push(new),
                }
            }
            Lane {
                name: &track(index).name,
                process: &track(index).process,
                tid: track(index).tid,
                is_device: track(index).role == Role::Device,
                blocks,
            }
        };
        let lanes = tracks.into_iter().map(lane).collect();
        Commands { lanes, hidden_lanes, texts }
    }
}

impl Block {
    fn absorb(&mut self, next: Self) {
        self.duration = self.duration.max(next.start + next.duration - self.start);
        (self.busy, self.count) = (self.busy + next.busy, self.count + 1);
        if next.longest > self.longest {
            (self.metric, self.name, self.path, self.longest) = (next.metric, next.name, next.path, next.longest);
        }
    }
}
