//! `--span` and `--slower-than`: the stretches of each thread's time that a query keeps.

use std::str::FromStr;

use ascribe_model::metric;
use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::percentile;
use crate::{Axis, Profile, QueryError, QueryText, Row, Window};

/// These stop a whole process, whichever thread's track holds them.
const PROCESS_WIDE: [&str; 2] = [metric::PAUSE, metric::THROTTLED];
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
    /// What a span must last longer than. A percentile always leaves the slowest.
    fn among(self, sorted: &[i64]) -> i64 {
        match self {
            Self::Duration(duration) => duration,
            Self::Percentile(percent) => percentile(sorted, percent).min(percentile(sorted, 100.0) - 1),
        }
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
        metric != metric::CALLS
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
        let mut durations = spans.sorted_durations();
        durations.retain(|&name, _| self.name.as_ref().is_none_or(|wanted| profile.labels.get(name).name == wanted));
        let limits: FxHashMap<_, _> = durations.iter().map(|(&name, it)| (name, self.threshold.among(it))).collect();

        let mut inside = Inside::nowhere(profile, PROCESS_WIDE.contains(&metric));
        spans.for_each_span(|name, row| {
            if limits.get(&name).is_some_and(|&limit| row.duration > limit) {
                let stretch = Window { from: row.time, to: row.time + row.duration }.intersect(window);
                inside.stretches[inside.owners[row.context as usize]].push(stretch);
            }
        });
        inside.stretches.iter_mut().for_each(merge);
        Ok(inside)
    }
}

fn merge(stretches: &mut Vec<Window>) {
    stretches.sort_unstable_by_key(|stretch| stretch.from);
    stretches.dedup_by(|next, kept| {
        let touches = next.from <= kept.to;
        if touches {
            kept.to = kept.to.max(next.to);
        }
        touches
    });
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

    /// The stretches that an event touches.
    pub fn around(&self, row: &Row) -> &[Window] {
        let stretches = &self.stretches[self.owners[row.context as usize]];
        let later = &stretches[stretches.partition_point(|stretch| stretch.to <= row.time)..];
        &later[..later.partition_point(|stretch| stretch.from < row.time.saturating_add(row.duration.max(1)))]
    }
}
