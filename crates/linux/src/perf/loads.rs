//! The events that sample loads with their addresses: Intel's PEBS and AMD's IBS, as sysfs describes them.

use std::fs;
use std::path::Path;

use super::Counter;
use super::counter::{DEVICES, Detail};

/// A load that is faster hit a cache close to the core.
const SLOW_LOAD_CYCLES: u64 = 30;

/// One PMU's event. A processor with two kinds of core has two, each of which opens only on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadEvent {
    pub name: &'static str,
    pub counter: Counter,
    /// For about a thousand samples in a second of heavy use.
    pub period: u64,
}

fn pebs(devices: &Path, pmu: &str) -> Option<LoadEvent> {
    let terms = |event: &str| fs::read_to_string(devices.join(pmu).join("events").join(event)).ok();
    let counter =
        Counter::from_terms(devices, pmu, &format!("{},ldlat={SLOW_LOAD_CYCLES}", terms("mem-loads")?.trim()))?;
    // From Sapphire Rapids on, the event opens only in a group behind this one.
    let leader = terms("mem-loads-aux").and_then(|terms| Counter::from_terms(devices, pmu, &terms));
    let detail = Detail::Load { precision: 2, leader: leader.map(|it| it.config[0]), can_filter: true };
    Some(LoadEvent { name: "PEBS", counter: Counter { detail, ..counter }, period: 20_011 })
}

fn ibs(devices: &Path) -> Option<LoadEvent> {
    const PMU: &str = "ibs_op";
    let has = |term: &&str| devices.join(PMU).join("format").join(term).exists();
    // It counts operations instead of cycles, and leaves the kernel's out in software, where it can.
    let terms: Vec<_> = ["cnt_ctl", "swfilt"].into_iter().filter(has).collect();
    let detail = Detail::Load { precision: 0, leader: None, can_filter: terms.contains(&"swfilt") };
    let counter = Counter { detail, ..Counter::from_terms(devices, PMU, &terms.join(","))? };
    Some(LoadEvent { name: "IBS", counter, period: 1_000_016 })
}

fn listed_in(devices: &Path) -> Vec<LoadEvent> {
    ["cpu", "cpu_core", "cpu_atom"].into_iter().filter_map(|pmu| pebs(devices, pmu)).chain(ibs(devices)).collect()
}

pub fn load_events() -> Vec<LoadEvent> {
    listed_in(Path::new(DEVICES))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(files: &[(&str, &str)]) -> Vec<(u32, [u64; 3], Detail)> {
        let devices = tempfile::tempdir().unwrap();
        for (file, text) in files {
            fs::create_dir_all(devices.path().join(file).parent().unwrap()).unwrap();
            fs::write(devices.path().join(file), format!("{text}\n")).unwrap();
        }
        listed_in(devices.path()).iter().map(|it| (it.counter.kind, it.counter.config, it.counter.detail)).collect()
    }

    #[test]
    fn a_hybrid_intel_has_an_event_for_each_kind_of_core() {
        let found = listed(&[
            ("cpu_core/type", "4"),
            ("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("cpu_core/events/mem-loads-aux", "event=0x03,umask=0x82"),
            ("cpu_core/format/event", "config:0-7"),
            ("cpu_core/format/umask", "config:8-15"),
            ("cpu_core/format/ldlat", "config1:0-15"),
            ("cpu_atom/type", "10"),
            ("cpu_atom/events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"),
            ("cpu_atom/format/event", "config:0-7"),
            ("cpu_atom/format/umask", "config:8-15"),
            ("cpu_atom/format/ldlat", "config1:0-15"),
        ]);
        let detail = |leader| Detail::Load { precision: 2, leader, can_filter: true };
        assert_eq!(found, [(4, [0x1cd, 30, 0], detail(Some(0x8203))), (10, [0x5d0, 30, 0], detail(None))]);
    }

    #[test]
    fn ibs_leaves_the_kernel_out_only_with_a_software_filter() {
        let old = [("cpu/type", "4"), ("ibs_op/type", "11"), ("ibs_op/format/cnt_ctl", "config:19")];
        let detail = |can_filter| Detail::Load { precision: 0, leader: None, can_filter };
        assert_eq!(listed(&old), [(11, [1 << 19, 0, 0], detail(false))]);
        let new = [&old[..], &[("ibs_op/format/swfilt", "config2:0")]].concat();
        assert_eq!(listed(&new), [(11, [1 << 19, 0, 1], detail(true))]);
        assert_eq!(listed(&old[..1]), []);
    }
}
