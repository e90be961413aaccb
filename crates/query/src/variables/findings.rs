//! Advice on single variables.

use ascribe_model::{Unit, access, metric};
use rustc_hash::FxHashMap;

use super::usage::{LEAST_PLACED, Usage};
use crate::amount::{duration, human, percent, share};
use crate::findings::Finding;
use crate::{Profile, QueryText, Selection, Window};

/// A variable with less of the stall time, or fewer samples, is not worth a word.
const NOTABLE: f64 = 0.05;
const FEWEST_SAMPLES: i64 = 20;
/// Fewer sampled faults do not show that no other thread had any.
const FEWEST_TOUCHES: i64 = 4;

struct Subject<'a> {
    profile: &'a Profile,
    name: &'a str,
    stalls: &'a Usage<'a>,
    touches: Option<&'a Usage<'a>>,
}

pub(crate) fn find(profile: &Profile, window: Window) -> Vec<Finding> {
    let usages =
        |metric, window| profile.select_metric(metric, window).iter().flat_map(Selection::usages).collect::<Vec<_>>();
    let stalls = usages(metric::MEMORY, window);
    // A variable may have been initialised long before the window.
    let touches: FxHashMap<_, _> = usages(metric::FIRST_TOUCH, Window::ALL).into_iter().collect();
    let total = stalls.iter().map(|(_, usage)| usage.total).sum();
    let notable = stalls.iter().filter(|(label, usage)| {
        *label != profile.unknown() && share(usage.total, total) >= NOTABLE && usage.samples >= FEWEST_SAMPLES
    });
    let of_one = |(label, stalls): &(_, Usage)| {
        let subject = Subject { profile, name: profile.labels.get(*label).name, stalls, touches: touches.get(label) };
        [subject.serial_initialisation(), subject.shared_line(), subject.large_stride()]
    };
    notable.flat_map(of_one).flatten().chain(super::faults::finding(profile, window)).collect()
}

impl Subject<'_> {
    fn finding(&self, rule: &'static str, sentence: String, saving: i64, remedy: &str, by: &[&str]) -> Finding {
        let query = QueryText {
            metric: Some(metric::MEMORY.into()),
            by: by.iter().map(|&axis| axis.into()).collect(),
            conditions: vec![format!("variable=^{}$", regex::escape(self.name))],
            ..QueryText::default()
        };
        let advice = format!("{remedy} saves about {} of CPU time.", duration(saving));
        Finding { rule, sentence, saving, advice, view: "variables", query }
    }

    /// Linux puts a page on the node of the thread that touches it first.
    fn serial_initialisation(&self) -> Option<Finding> {
        let (profile, touches) = (self.profile, self.touches.filter(|it| it.samples >= FEWEST_TOUCHES)?);
        let process_of =
            |track: u32| (&profile.tracks[track as usize].track.host, profile.tracks[track as usize].track.pid);
        // For each process: the thread with the most first touches, its own, and all.
        let mut initialisers = FxHashMap::default();
        for (track, faults) in touches.by_track().ranked() {
            initialisers.entry(process_of(track)).or_insert((track, faults, 0)).2 += faults;
        }
        initialisers.retain(|_, (_, own, all)| share(*own, *all) >= 0.9);
        let (mut users, mut by_others) = (FxHashMap::<_, usize>::default(), 0);
        for (track, stalled) in self.stalls.by_track().ranked() {
            if let Some((initialiser, ..)) = initialisers.get(&process_of(track)) {
                *users.entry(process_of(track)).or_default() += 1;
                by_others += if track == *initialiser { 0 } else { stalled };
            }
        }
        let users =
            users.into_values().max().filter(|&users| users > 1 && share(by_others, self.stalls.total) >= 0.25)?;
        let path = profile.places(touches.stacks.top()?);
        let place = path.iter().rfind(|place| place.line != 0 && place.file == self.own_file()).or(path.last())?;
        let remote = self.stalls.by_attribute(profile, access::LOCALITY).0.get(access::REMOTE).copied();
        let (placed, remote_share) = (self.stalls.placed(profile), share(remote.unwrap_or(0), self.stalls.total));
        let is_divided = share(placed, self.stalls.total) >= LEAST_PLACED && self.stalls.ownership(profile) >= 0.4;
        // No thread could initialise its own part of what all of them read.
        if !is_divided && remote_share < 0.25 {
            return None;
        }
        let effect = match remote {
            Some(_) => format!("{} of its stall time is on remote memory", percent(remote_share)),
            None => "none of it was remote in this run, but it all lies on that thread's NUMA node".into(),
        };
        let sentence = format!(
            "`{}` is initialised by one thread, in {}, and used by {users}{}: {effect}. The offset is known for {} of that time.",
            self.name,
            place.name,
            if is_divided { ", each in parts of its own" } else { "" },
            percent(share(placed, self.stalls.total))
        );
        let remedy = match is_divided {
            true => "Initialising each part in the thread that uses it",
            false => "A copy on each node, or interleaving its pages,",
        };
        let mut finding = self.finding("serial-initialisation", sentence, remote.unwrap_or(0), remedy, &["tid"]);
        if remote.is_none() {
            finding.advice = format!("{remedy} saves nothing here, but helps where threads run on several nodes.");
        }
        Some(finding)
    }

    /// The file of its costliest access.
    fn own_file(&self) -> &str {
        self.stalls.lines(self.profile).top().map_or("", |line| self.profile.labels.get(line).file)
    }

    fn shared_line(&self) -> Option<Finding> {
        let kinds = self.stalls.by_attribute(self.profile, access::SHARING);
        let shared = Some(kinds.0.values().sum()).filter(|&shared| share(shared, self.stalls.total) >= 0.3)?;
        let (how, remedy) = match kinds.top()? {
            access::FALSE_SHARING => {
                ("each to bytes of its own (false sharing)", "Giving each thread's part a line of its own")
            }
            _ => ("to the same bytes", "Letting each thread update a copy of its own"),
        };
        let sentence = format!(
            "Several threads write one cache line of `{}`, {how}: that is {} of its stall time.",
            self.name,
            percent(share(shared, self.stalls.total))
        );
        Some(self.finding("shared-line", sentence, shared, remedy, &["sharing", "tid"]))
    }

    fn large_stride(&self) -> Option<Finding> {
        let strides = self.stalls.by_attribute(self.profile, access::STRIDE);
        let strided = Some(strides.0.values().sum()).filter(|&strided| share(strided, self.stalls.total) >= 0.4)?;
        let sentence = format!(
            "`{}` is accessed with a stride of {}, so each access needs another cache line: that is {} of its stall time.",
            self.name,
            human(strides.top()?.parse().ok()?, Unit::Bytes),
            percent(share(strided, self.stalls.total))
        );
        Some(self.finding(
            "large-stride",
            sentence,
            strided,
            "Exchanging the loops, or its dimensions,",
            &["stride", "line"],
        ))
    }
}
