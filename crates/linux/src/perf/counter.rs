//! The things that a perf event can count, by the names that perf gives them.

use std::fs;
use std::path::Path;

use perf_event_open_sys::bindings as sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub(super) kind: u32,
    pub(super) config: [u64; 3],
    pub(super) detail: Detail,
}

/// What its samples tell of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    None,
    /// Whether its page was there already.
    PageSize,
    /// Its latency and where the data came from. `leader` is the `config` of an event that must lead its group.
    Load {
        precision: u64,
        leader: Option<u64>,
        can_filter: bool,
    },
}

pub(super) const DEVICES: &str = "/sys/bus/event_source/devices";

/// In the order of their `config` values.
const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
const ALIASES: [(&str, &str); 5] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// Accesses and misses of reads, writes and prefetches.
const CACHE_OUTCOMES: [&str; 6] = ["loads", "load-misses", "stores", "store-misses", "prefetches", "prefetch-misses"];

fn position(names: &[&str], name: &str) -> Option<u64> {
    names.iter().position(|known| *known == name).map(|index| index as u64)
}

fn number(text: &str) -> Option<u64> {
    match text.trim().strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.trim().parse().ok(),
    }
}

impl Counter {
    pub const CPU_CLOCK: Self = Self::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK as u64);
    /// Counts nothing, and carries only records of mappings and threads.
    pub const DUMMY: Self = Self::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY as u64);
    /// Page faults, which say whether they are a page's first.
    pub const FIRST_TOUCHES: Self =
        Self { detail: Detail::PageSize, ..Self::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS as u64) };

    const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], detail: Detail::None }
    }

    /// A hardware breakpoint on the instruction at `address`.
    pub const fn execution_of(address: u64) -> Self {
        Self { kind: sys::PERF_TYPE_BREAKPOINT, config: [0, address, size_of::<usize>() as u64], detail: Detail::None }
    }

    /// The kernel's generic events.
    pub fn generic_names() -> impl Iterator<Item = &'static str> {
        SOFTWARE.into_iter().chain(HARDWARE)
    }

    /// The name of the event with this `type` and `config` in its `perf_event_attr`, if it is a generic one.
    pub fn generic_name(kind: u32, config: u64) -> Option<&'static str> {
        match kind {
            // The upper half chooses among the PMUs of a hybrid processor.
            sys::PERF_TYPE_HARDWARE => HARDWARE.get(config as u32 as usize).copied(),
            sys::PERF_TYPE_SOFTWARE if config == Self::DUMMY.config[0] => Some("dummy"),
            sys::PERF_TYPE_SOFTWARE => SOFTWARE.get(config as usize).copied(),
            _ => None,
        }
    }

    /// A generic or cache event, a raw one (`r01c2`), a tracepoint (`sched:sched_switch`), or one that a PMU lists in
    /// sysfs (`cpu/mem-loads/`).
    pub fn named(name: &str) -> Option<Self> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        (position(&HARDWARE, name).map(|config| Self::new(sys::PERF_TYPE_HARDWARE, config)))
            .or_else(|| position(&SOFTWARE, name).map(|config| Self::new(sys::PERF_TYPE_SOFTWARE, config)))
            .or_else(|| Self::cache(name))
            .or_else(|| Some(Self::new(sys::PERF_TYPE_RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?)))
            .or_else(|| Self::tracepoint(name))
            .or_else(|| Self::listed(Path::new(DEVICES), name))
    }

    /// Whether the kernel counts it in software, one occurrence at a time.
    pub fn is_discrete(&self) -> bool {
        let is_clock = self.config[0] <= sys::PERF_COUNT_SW_TASK_CLOCK as u64;
        self.kind == sys::PERF_TYPE_TRACEPOINT || (self.kind == sys::PERF_TYPE_SOFTWARE && !is_clock)
    }

    /// Whether it occurs only in the kernel, so that it has nothing to sample without the right to see there.
    pub fn is_kernel_only(&self) -> bool {
        let scheduling = [sys::PERF_COUNT_SW_CONTEXT_SWITCHES as u64, sys::PERF_COUNT_SW_CPU_MIGRATIONS as u64];
        self.kind == sys::PERF_TYPE_TRACEPOINT
            || (self.kind == sys::PERF_TYPE_SOFTWARE && scheduling.contains(&self.config[0]))
    }

    fn cache(name: &str) -> Option<Self> {
        CACHES.iter().zip(0..).find_map(|(cache, index)| {
            let outcome = position(&CACHE_OUTCOMES, name.strip_prefix(cache)?.strip_prefix('-')?)?;
            Some(Self::new(sys::PERF_TYPE_HW_CACHE, index | (outcome / 2) << 8 | (outcome % 2) << 16))
        })
    }

    fn tracepoint(name: &str) -> Option<Self> {
        let (system, event) = name.split_once(':').filter(|_| !name.contains('/'))?;
        let id = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"]
            .iter()
            .find_map(|root| fs::read_to_string(format!("{root}/events/{system}/{event}/id")).ok())?;
        Some(Self::new(sys::PERF_TYPE_TRACEPOINT, number(&id)?))
    }

    fn listed(devices: &Path, name: &str) -> Option<Self> {
        let (pmu, event) = name.trim_end_matches('/').split_once('/').unwrap_or(("cpu", name));
        Self::from_terms(devices, pmu, &fs::read_to_string(devices.join(pmu).join("events").join(event)).ok()?)
    }

    /// `terms` are such as `event=0xcd,edge`. A later one replaces an earlier one of its name.
    pub(super) fn from_terms(devices: &Path, pmu: &str, terms: &str) -> Option<Self> {
        let read = |file: &str| fs::read_to_string(devices.join(pmu).join(file)).ok();
        let mut counter = Self::new(number(&read("type")?)? as u32, 0);
        for term in terms.trim().split_terminator(',') {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let format = read(&format!("format/{field}"))?;
            let (word, bit_ranges) = format.trim().split_once(':')?;
            let word = &mut counter.config[position(&["config", "config1", "config2"], word)? as usize];
            let mut value = number(value)?;
            for range in bit_ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                for bit in number(first)?..=number(last)?.min(63) {
                    *word = *word & !(1 << bit) | (value & 1) << bit;
                    value >>= 1;
                }
            }
        }
        Some(counter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_the_kernels_numbers() {
        let expect =
            |name, kind, config: u32| assert_eq!(Counter::named(name), Some(Counter::new(kind, config.into())));
        expect("faults", sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
        expect("major-faults", sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ);
        expect("cache-misses", sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CACHE_MISSES);
        expect("ref-cycles", sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_REF_CPU_CYCLES);
        expect("LLC-store-misses", sys::PERF_TYPE_HW_CACHE, 0x01_01_02);
        expect("r01c2", sys::PERF_TYPE_RAW, 0x1c2);
        assert_eq!(Counter::named("cylces"), None);
    }

    #[test]
    fn a_listed_event_is_spread_over_its_bit_ranges() {
        let devices = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("type", "9\n"),
            ("events/loads", "event=0x1cd,edge,ldlat=3\n"),
            ("format/event", "config:0-7,32-35\n"),
            ("format/edge", "config:18\n"),
            ("format/ldlat", "config1:0-15\n"),
        ] {
            let path = devices.path().join("core").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let expected = Counter { kind: 9, config: [0x1_0004_00cd, 3, 0], detail: Detail::None };
        assert_eq!(Counter::listed(devices.path(), "core/loads/"), Some(expected));
    }
}
