//! One variable's events, summed in every way that its description needs.

use std::collections::BTreeSet;
use std::hash::Hash;

use ascribe_model::access::{self, PARTS};
use rustc_hash::FxHashMap;

use super::{FirstTouch, LineShare, RankSpread, Share, ThreadShare, Variable};
use crate::profile::Context;
use crate::{Axis, Key, LabelId, Profile, Selection};

/// The most rows in each of a variable's lists.
const DETAIL_ROWS: usize = 8;
/// The samples whose address survives are no fair pick of the others, so less than this share shows no pattern.
pub const LEAST_PLACED: f64 = 0.5;

/// Sums by key.
pub(super) struct Tally<K>(pub FxHashMap<K, i64>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Copy + Ord + Hash> Tally<K> {
    pub(super) fn add(&mut self, key: K, value: i64) {
        *self.0.entry(key).or_default() += value;
    }

    /// The largest first.
    pub(super) fn ranked(&self) -> Vec<(K, i64)> {
        let mut all: Vec<_> = self.0.iter().map(|(&key, &total)| (key, total)).collect();
        all.sort_unstable_by_key(|&(key, total)| (-total, key));
        all
    }

    pub(super) fn top(&self) -> Option<K> {
        self.ranked().first().map(|&(key, _)| key)
    }
}

/// One variable's events in one metric.
#[derive(Default)]
pub(super) struct Usage<'p> {
    pub(super) total: i64,
    pub(super) samples: i64,
    pub(super) contexts: Vec<(&'p Context, i64)>,
    pub(super) stacks: Tally<u32>,
}

pub(super) fn shares<'p>(tally: &Tally<&'p str>) -> Vec<Share<'p>> {
    tally.ranked().into_iter().take(DETAIL_ROWS).map(|(name, total)| Share { name, total }).collect()
}

impl<'p> Selection<'p> {
    /// The costliest first.
    pub(super) fn usages(&self) -> Vec<(LabelId, Usage<'p>)> {
        let (profile, mut usages) = (self.profile, FxHashMap::<LabelId, Usage>::default());
        let label_of = |key| if let Key::Label(label) = key { label } else { profile.unknown() };
        let labels: Vec<_> = profile.context_keys(&Axis::Variable).map(label_of).collect();
        for (index, (_, value)) in self.by_context().enumerate().filter(|(_, (_, value))| *value != 0) {
            let usage = usages.entry(labels[index]).or_default();
            usage.total += value;
            usage.contexts.push((&profile.contexts[index], value));
        }
        for (row, value) in self.rows() {
            let usage = usages.entry(labels[row.context as usize]).or_default();
            usage.samples += row.samples;
            usage.stacks.add(profile.node_of(row.stack), value);
        }
        let mut usages: Vec<_> = usages.into_iter().filter(|(_, usage)| usage.total != 0).collect();
        usages.sort_unstable_by_key(|(label, usage)| (-usage.total, profile.labels.get(*label).name));
        usages
    }
}

impl Usage<'_> {
    pub(super) fn by_attribute<'p>(&self, profile: &'p Profile, key: &str) -> Tally<&'p str> {
        let mut tally = Tally::default();
        for (name, value) in self.contexts.iter().filter_map(|&(it, value)| Some((profile.attribute(it, key)?, value)))
        {
            tally.add(name, value);
        }
        tally
    }

    /// The part of the total whose offset is known.
    pub(super) fn placed(&self, profile: &Profile) -> i64 {
        self.contexts.iter().filter(|(context, _)| profile.part(context).is_some()).map(|(_, value)| value).sum()
    }

    /// How much more often than by chance two samples in one part are of one thread: 1 if each thread has parts of its
    /// own, and 0 if all use all of it. Counting pairs keeps this fair when there are few samples.
    pub(super) fn ownership(&self, profile: &Profile) -> f64 {
        let (mut cells, mut parts, mut threads) = (Tally::default(), Tally::default(), Tally::default());
        for (context, part, value) in
            self.contexts.iter().filter_map(|&(it, value)| Some((it, profile.part(it)?, value)))
        {
            cells.add((part, context.track), value);
            parts.add(part, value);
            threads.add(context.track, value);
        }
        let weight = self.total as f64 / self.samples.max(1) as f64;
        let pairs = |values: Vec<i64>| values.iter().map(|&it| it as f64 * (it as f64 - weight).max(0.0)).sum::<f64>();
        let observed = pairs(cells.0.into_values().collect()) / pairs(parts.0.into_values().collect());
        let by_chance = pairs(threads.0.into_values().collect()) / pairs(vec![self.placed(profile)]);
        (observed - by_chance) / (1.0 - by_chance)
    }

    pub(super) fn by_track(&self) -> Tally<u32> {
        let mut tally = Tally::default();
        for &(context, value) in &self.contexts {
            tally.add(context.track, value);
        }
        tally
    }

    pub(super) fn lines(&self, profile: &Profile) -> Tally<LabelId> {
        let mut tally = Tally::default();
        for (&node, &value) in &self.stacks.0 {
            tally.add(profile.forest.label(node, &Axis::Line), value);
        }
        tally
    }

    pub(super) fn threads<'p>(&self, profile: &'p Profile, limit: usize) -> Vec<ThreadShare<'p>> {
        let thread = |(index, total): (u32, i64)| {
            let (track, mut parts) = (&profile.tracks[index as usize].track, Vec::new());
            for &(context, value) in self.contexts.iter().filter(|(context, _)| context.track == index) {
                if let Some(part) = profile.part(context) {
                    parts.resize(PARTS, 0);
                    parts[part] += value;
                }
            }
            ThreadShare { name: &track.name, tid: track.tid, rank: track.rank, total, parts }
        };
        let mut threads: Vec<_> = self.by_track().ranked().into_iter().take(limit).map(thread).collect();
        threads.sort_by_key(|thread| (thread.rank, thread.tid));
        threads
    }

    fn spread(&self, profile: &Profile, ranks: &BTreeSet<i64>) -> Option<RankSpread> {
        let mut tally = Tally(ranks.iter().map(|&rank| (rank, 0)).collect());
        for (rank, value) in self.contexts.iter().filter_map(|&(it, value)| Some((profile.track(it).rank?, value))) {
            tally.add(rank, value);
        }
        let [(costliest, most), .., (_, least)] = tally.ranked()[..] else { return None };
        Some(RankSpread {
            ranks: ranks.len(),
            least,
            mean: tally.0.values().sum::<i64>() / ranks.len() as i64,
            most,
            costliest,
        })
    }

    pub(super) fn describe<'p>(
        &self,
        profile: &'p Profile,
        label: LabelId,
        touches: Option<&Usage>,
        ranks: &BTreeSet<i64>,
    ) -> Variable<'p> {
        let (by, lines) =
            (|key| self.by_attribute(profile, key), self.lines(profile).ranked().into_iter().take(DETAIL_ROWS));
        let (localities, is_known) = (by(access::LOCALITY), label != profile.unknown());
        let [local, remote] = [access::LOCAL, access::REMOTE].map(|name| localities.0.get(name).copied().unwrap_or(0));
        let first_touch = |touches: &Usage| FirstTouch {
            faults: touches.total,
            time: None,
            threads: touches.threads(profile, DETAIL_ROWS),
            path: touches.stacks.top().map(|node| profile.places(node)).unwrap_or_default(),
        };
        Variable {
            name: profile.labels.get(label).name,
            total: self.total,
            storage: by(access::STORAGE).top(),
            size: by(access::SIZE).top().and_then(|size| size.parse().ok()),
            path: self.contexts.first().filter(|_| is_known).map(|(it, _)| profile.places(it.data)).unwrap_or_default(),
            peak: None,
            placed: self.placed(profile),
            local,
            remote,
            fields: shares(&by(access::FIELD)),
            levels: shares(&by(access::LEVEL)),
            lines: lines
                .map(|(line, total)| LineShare { place: profile.place(line), total, variables: Vec::new() })
                .collect(),
            threads: self.threads(profile, DETAIL_ROWS),
            first_touch: touches.filter(|_| is_known).map(first_touch),
            ranks: self.spread(profile, ranks),
        }
    }
}
