//! Who waits for whom in an OpenMP region or among MPI's ranks, and what an even division of the work would save.

use std::collections::BTreeMap;

use ascribe_model::parallel::{ACTIVITY, REGION, SERIAL, WORK};
use ascribe_model::{Role, metric};
use serde::Serialize;

use crate::amount::{duration, percent, share};
use crate::findings::Finding;
use crate::{Profile, QueryText, Selection, Window};

/// Of the elapsed time.
const NOTABLE: f64 = 0.05;
/// In standard deviations of the sampling.
const BEYOND_NOISE: f64 = 3.0;
const MOST_FINDINGS: usize = 3;

/// Times are of work, in nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Imbalance<'p> {
    /// Nothing for that among ranks.
    pub region: Option<&'p str>,
    pub members: usize,
    /// The thread or rank that the others wait for, and the one that waits longest.
    pub slowest: String,
    pub fastest: String,
    pub most: i64,
    pub mean: i64,
    pub least: i64,
    /// Of elapsed time. Work that is uneven in each step, but even over the run, is not in it.
    pub saving: i64,
}

fn among<'p>(region: Option<&'p str>, work: Vec<(String, i64)>, sample: f64) -> Option<Imbalance<'p>> {
    let (slowest, most) = work.iter().max_by_key(|member| member.1)?.clone();
    let (fastest, least) = work.iter().min_by_key(|member| member.1)?.clone();
    let mean = work.iter().map(|member| member.1).sum::<i64>() / work.len() as i64;
    let (saving, noise) = (most - mean, (most as f64 * sample).sqrt());
    (saving as f64 > BEYOND_NOISE * noise).then_some(Imbalance {
        region,
        members: work.len(),
        slowest,
        fastest,
        most,
        mean,
        least,
        saving,
    })
}

impl<'p> Selection<'p> {
    /// Of a selection of time. The largest saving comes first, and each region has that of its worst process.
    pub(crate) fn imbalances(&self) -> Vec<Imbalance<'p>> {
        let profile = self.profile;
        let (mut teams, mut ranks) =
            (BTreeMap::<_, BTreeMap<i64, i64>>::new(), BTreeMap::<i64, BTreeMap<i64, i64>>::new());
        for (context, value) in self.by_context().filter(|&(_, value)| value != 0) {
            let track = profile.track(context);
            let work = if profile.attribute(context, ACTIVITY).is_none_or(|it| it == WORK) { value } else { 0 };
            if let Some(region) = profile.attribute(context, REGION).filter(|&region| region != SERIAL) {
                *teams.entry((region, &track.host, track.pid)).or_default().entry(track.tid).or_default() += work;
            }
            if let Some(rank) = track.rank.filter(|_| track.role == Role::Application) {
                *ranks.entry(rank).or_default().entry(track.tid).or_default() += work;
            }
        }
        let sample = self.sample_weight();
        // A rank takes as long as its busiest thread.
        let ranks =
            ranks.into_iter().map(|(rank, threads)| (format!("rank {rank}"), threads.into_values().max().unwrap_or(0)));
        let mut found = Vec::from_iter(among(None, ranks.collect(), sample));
        for ((region, ..), threads) in teams {
            let threads = threads.into_iter().map(|(tid, work)| (format!("thread {tid}"), work));
            found.extend(among(Some(region), threads.collect(), sample));
        }
        found.sort_by_key(|it| (it.region, -it.saving));
        found.dedup_by_key(|it| it.region);
        found.sort_by_key(|it| -it.saving);
        found
    }
}

impl Imbalance<'_> {
    pub fn sentence(&self) -> String {
        let scope =
            self.region.map_or(format!("{} ranks", self.members), |it| format!("{} threads in {it}", self.members));
        format!(
            "Work is uneven among the {scope}: {} works for {}, against a mean of {}. The others wait for it, {} the longest ({}).",
            self.slowest,
            duration(self.most),
            duration(self.mean),
            self.fastest,
            duration(self.most - self.least)
        )
    }
}

pub(crate) fn findings(profile: &Profile, window: Window, elapsed: i64) -> Vec<Finding> {
    let imbalances = profile.select_metric(metric::CPU, window).map(|cpu| cpu.imbalances()).unwrap_or_default();
    let notable = imbalances.iter().filter(|it| share(it.saving, elapsed) >= NOTABLE).take(MOST_FINDINGS);
    let finding = |it: &Imbalance| {
        let mut conditions = vec![format!("{ACTIVITY}={WORK}")];
        conditions.extend(it.region.map(|region| format!("{REGION}=^{}$", regex::escape(region))));
        let (axis, remedy) = match it.region {
            Some(_) => ("tid", "Dividing it evenly, as a dynamic schedule does,"),
            None => ("rank", "Dividing it evenly"),
        };
        Finding {
            rule: "imbalance",
            sentence: it.sentence(),
            saving: it.saving,
            advice: format!(
                "{remedy} saves about {}, which is {} of the elapsed time.",
                duration(it.saving),
                percent(share(it.saving, elapsed))
            ),
            view: "flame",
            query: QueryText {
                metric: Some(metric::CPU.into()),
                by: vec![axis.into(), "code".into()],
                conditions,
                ..QueryText::default()
            },
        }
    };
    notable.map(finding).collect()
}
