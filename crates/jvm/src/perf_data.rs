//! The counters that the JVM keeps for `jstat`. Reading them costs it nothing.

use ascribe_native::Memory;

use crate::VmStructs;

const LARGEST_TABLE: u64 = 2 << 20;

/// Nanoseconds since the JVM started. Each grows when a pause ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pauses {
    /// In safepoints of every kind.
    pub safepoints: u64,
    pub collections: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counter {
    UnloadedClasses,
    SafepointTicks,
    CollectionTicks,
    TicksPerSecond,
}

impl Counter {
    fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"java.cls.unloadedClasses" | b"java.cls.sharedUnloadedClasses" => Some(Self::UnloadedClasses),
            b"sun.rt.safepointTime" => Some(Self::SafepointTicks),
            b"sun.os.hrt.frequency" => Some(Self::TicksPerSecond),
            _ => (name.starts_with(b"sun.gc.collector.") && name.ends_with(b".time")).then_some(Self::CollectionTicks),
        }
    }
}

#[derive(Default)]
pub struct PerfData {
    /// How much of the table has been parsed. It grows while the JVM starts.
    parsed: u64,
    counters: Vec<Counter>,
    addresses: Vec<u64>,
    values: Vec<Option<u64>>,
}

impl PerfData {
    fn find_counters(&mut self, structs: &VmStructs, memory: &dyn Memory) -> Option<()> {
        let [start, top] = ["PerfMemory::_start", "PerfMemory::_top"].map(|name| structs.field(name));
        let [Some(start), Some(top)] = memory.words(&[start?, top?])[..] else { return None };
        let len = top.checked_sub(start).filter(|&len| len != self.parsed && len <= LARGEST_TABLE)?;
        let table = memory.bytes(start, len as usize)?;
        let number = |at: usize, field: &str| {
            let bytes = table.get(at.checked_add(structs.field(field)? as usize)?..)?.first_chunk()?;
            Some(u32::from_le_bytes(*bytes) as usize)
        };
        (self.counters, self.addresses) = Default::default();
        let mut entry = number(0, "PerfDataPrologue::entry_offset")?;
        while entry < table.len() {
            // An entry that is still being made has no length, and is parsed next time.
            let entry_len = number(entry, "PerfDataEntry::entry_length").filter(|&len| len > 0)?;
            let name =
                table.get(entry + number(entry, "PerfDataEntry::name_offset")?..)?.split(|&byte| byte == 0).next()?;
            if let Some(counter) = Counter::named(name) {
                self.addresses.push(start.wrapping_add((entry + number(entry, "PerfDataEntry::data_offset")?) as u64));
                self.counters.push(counter);
            }
            entry += entry_len;
        }
        self.parsed = len;
        Some(())
    }

    pub fn update(&mut self, structs: &VmStructs, memory: &dyn Memory) {
        self.find_counters(structs, memory);
        self.values = memory.words(&self.addresses);
    }

    fn sum(&self, wanted: Counter) -> Option<u64> {
        let values = self.counters.iter().zip(&self.values).filter(|(counter, _)| **counter == wanted);
        values.map(|(_, value)| *value).reduce(|sum, value| sum?.checked_add(value?))?
    }

    pub fn unloaded_classes(&self) -> Option<u64> {
        self.sum(Counter::UnloadedClasses)
    }

    pub fn pauses(&self) -> Option<Pauses> {
        let frequency = u128::from(self.sum(Counter::TicksPerSecond)?);
        let nanoseconds =
            |counter| u64::try_from((u128::from(self.sum(counter)?) * 1_000_000_000).checked_div(frequency)?).ok();
        Some(Pauses {
            safepoints: nanoseconds(Counter::SafepointTicks)?,
            collections: nanoseconds(Counter::CollectionTicks).unwrap_or(0),
        })
    }
}
