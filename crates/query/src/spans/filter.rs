//! `--span` and `--slower-than`: the stretches of each thread's time that a query keeps.

use std::str::FromStr;

use ascribe_model::{Attributes, metric};
use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use crate::distribution::Distribution;
use crate::{Axis, LabelId, Profile, QueryError, QueryText, Row, Window};

/// These hold up other threads, whichever thread's track holds them.
const PROCESS_WIDE: [&str; 3] = [metric::PAUSE, metric::THROTTLED, metric::LOCK_HOLDER];
const NAMES_OFFERED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    Duration(i64),
    Percentile(f64),
}

impl FromStr for Threshold {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        let duration = || text.parse::<SignedDuration>().ok()?.as_nanos().try_into().ok().filter(|&it: &i64| it >= 0);
        let percent =
            text.strip_prefix(['p', 'P']).and_then(|it| it.parse().ok()).filter(|it| (0.0..=100.0).contains(it));
        let threshold = percent.map(Self::Percentile).or_else(|| duration().map(Self::Duration));
        threshold.ok_or_else(|| QueryError::Threshold(text.into()))
    }
}

impl Threshold {
    /// What a span of each name must last longer than. A percentile always leaves the slowest.
    fn limits(self, durations: &Distribution) -> FxHashMap<LabelId, i64> {
        let mut limits = FxHashMap::default();
        for span in durations.ranked() {
            let name = LabelId(span.group);
            match self {
                Self::Duration(duration) => _ = limits.insert(name, duration),
                Self::Percentile(percent) if span.is_percentile(percent) || span.rank == span.count => {
                    let limit = limits.entry(name).or_insert(span.value);
                    if span.rank == span.count {
                        *limit = (span.value - 1).min(*limit);
                    }
                }
                Self::Percentile(_) => {}
            }
        }
        limits
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SpanFilter {
    /// Without one, spans of every name.
    name: Option<String>,
    threshold: Threshold,
}

impl SpanFilter {
    pub fn parse(text: &QueryText) -> Result<Option<Self>, QueryError> {
        let threshold = text.slower_than.as_deref().map(str::parse).transpose()?;
        let is_given = text.span.is_some() || threshold.is_some();
        Ok(is_given.then(|| Self { name: text.span.clone(), threshold: threshold.unwrap_or(Threshold::Duration(0)) }))
    }

    /// Whether the metric's events have times that are fine enough for it.
    pub fn can_narrow(metric: &str) -> bool {
        metric != metric::CALLS && !metric::LEVELS.contains(&metric)
    }

    /// Where events of `metric` must lie. A percentile is taken among the spans of each name in `window`.
    pub fn inside(&self, profile: &Profile, metric: &str, window: Window) -> Result<Inside, QueryError> {
        if !Self::can_narrow(metric) {
            return Err(QueryError::NotInSpans(metric.into()));
        }
        let all = profile.select_metric(metric::SPAN, Window::ALL).ok_or(QueryError::NoSpans)?;
        let names: Vec<_> = all.breakdown(&Axis::Span).iter().map(|&(name, _)| profile.labels.get(name).name).collect();
        if let Some(name) = self.name.as_ref().filter(|name| !names.contains(&name.as_str())) {
            let present = names.iter().take(NAMES_OFFERED).map(|&name| name.into()).collect();
            return Err(QueryError::Span { name: name.clone(), present });
        }
        let spans = profile.select_metric(metric::SPAN, window).ok_or(QueryError::NoSpans)?;
        let mut limits = self.threshold.limits(&spans.durations());
        limits.retain(|&name, _| self.name.as_ref().is_none_or(|wanted| profile.labels.get(name).name == wanted));

        let mut inside = Inside::nowhere(profile, PROCESS_WIDE.contains(&metric));
        for (name, row) in spans.spans() {
            if limits.get(&name).is_some_and(|&limit| row.duration > limit) {
                let stretch = Window { from: row.time, to: row.time + row.duration }.intersect(window);
                inside.stretches[inside.owners[row.context as usize]].push(stretch);
            }
        }
        inside.merge();
        if !PROCESS_WIDE.contains(&metric) && metric != metric::SPAN {
            inside.add_carriers(profile, window);
        }
        Ok(inside)
    }
}

pub(crate) struct Inside {
    /// Each context's index in `stretches`.
    owners: Vec<usize>,
    /// Of each thread or process: in order, and apart.
    stretches: Vec<Vec<Window>>,
}

impl Inside {
    fn nowhere(profile: &Profile, by_process: bool) -> Self {
        let mut processes = FxHashMap::default();
        let owner_of_track: Vec<_> = (profile.tracks().enumerate())
            .map(|(index, it)| if by_process { *processes.entry((&it.host, it.pid)).or_insert(index) } else { index })
            .collect();
        let owners = profile.context_tracks().map(|track| owner_of_track[track as usize]).collect();
        Self { owners, stretches: vec![Vec::new(); owner_of_track.len()] }
    }

    fn merge(&mut self) {
        for stretches in &mut self.stretches {
            stretches.sort_unstable_by_key(|stretch| stretch.from);
            stretches.dedup_by(|next, kept| {
                let touches = next.from <= kept.to;
                if touches {
                    kept.to = kept.to.max(next.to);
                }
                touches
            });
        }
    }

    /// What a carrier does is inside a virtual thread's span while it carries that thread.
    fn add_carriers(&mut self, profile: &Profile, window: Window) {
        let Some(mounts) = profile.select_metric(metric::MOUNTED, window) else { return };
        // A thread's id may be used again.
        let mut by_tid = FxHashMap::<_, Vec<usize>>::default();
        for (index, track) in profile.tracks().enumerate() {
            by_tid.entry((&track.host, track.pid, track.tid)).or_default().push(index);
        }
        let mut carried = Vec::new();
        for (row, _) in mounts.rows() {
            let context = &profile.contexts[row.context as usize];
            let Some(tid) = profile.attribute(context, Attributes::CARRIER).and_then(|tid| tid.parse().ok()) else {
                continue;
            };
            let (track, mounted) = (profile.track(context), Window { from: row.time, to: row.time + row.duration });
            for &carrier in by_tid.get(&(&track.host, track.pid, tid)).into_iter().flatten() {
                carried.extend(self.around(&row).iter().map(|stretch| (carrier, stretch.intersect(mounted))));
            }
        }
        for (carrier, stretch) in carried {
            self.stretches[carrier].push(stretch);
        }
        self.merge();
    }

    /// The stretches that an event touches.
    pub fn around(&self, row: &Row) -> &[Window] {
        let stretches = &self.stretches[self.owners[row.context as usize]];
        let later = &stretches[stretches.partition_point(|stretch| stretch.to <= row.time)..];
        &later[..later.partition_point(|stretch| stretch.from < row.time.saturating_add(row.duration.max(1)))]
    }
}
