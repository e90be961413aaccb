//! Live and peak device memory.

use ascribe_model::metric;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Scope;
use super::sites::Sites;
use crate::{Axis, Window};

/// In bytes. `live` is at the end of the range, and `peak` the most that was live at once inside it.
#[derive(Default, Serialize)]
pub struct Usage {
    pub allocations: i64,
    pub allocated: i64,
    pub live: i64,
    pub peak: i64,
}

#[derive(Serialize)]
pub struct Memory {
    #[serde(flatten)]
    pub all: Usage,
    /// The highest peak first.
    pub paths: Vec<PathUsage>,
}

#[derive(Serialize)]
pub struct PathUsage {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Usage {
    fn change(&mut self, bytes: i64, is_in_range: bool) {
        let before = self.live;
        self.live = before.saturating_add(bytes);
        if is_in_range {
            self.peak = self.peak.max(before).max(self.live);
            self.allocations += i64::from(bytes > 0);
            self.allocated += bytes.max(0);
        }
    }

    fn finished(self) -> Self {
        Self { peak: self.peak.max(self.live), ..self }
    }
}

pub(super) fn table(scope: Scope) -> Option<Memory> {
    // What was allocated before the range may be live in it.
    let from_the_start = Scope { window: Window { from: i64::MIN, ..scope.window }, ..scope };
    let (mut sites, mut changes) = (Sites::new(scope.profile, Axis::Line), Vec::new());
    for (metric, sign) in [(metric::DEVICE_ALLOC, 1), (metric::DEVICE_FREED, -1)] {
        from_the_start.for_each(metric, |item| changes.push((item.start, sign * item.value, sites.of(item.code))));
    }
    changes.sort_by_key(|&(time, ..)| time);
    let (mut all, mut by_site) = (Usage::default(), FxHashMap::<_, Usage>::default());
    for &(time, bytes, site) in &changes {
        [&mut all, by_site.entry(site).or_default()]
            .into_iter()
            .for_each(|it| it.change(bytes, time >= scope.window.from));
    }
    let paths =
        by_site.into_iter().map(|(site, usage)| PathUsage { path: sites.frames(site), usage: usage.finished() });
    let mut paths: Vec<_> = paths.filter(|it| it.usage.peak > 0).collect();
    paths.sort_by(|one, other| (other.usage.peak, &one.path).cmp(&(one.usage.peak, &other.path)));
    (!changes.is_empty()).then(|| Memory { all: all.finished(), paths })
}
