//! What the JVM has lately been stopped for, from the log that it keeps for its crash reports.
//!
//! VMStructs does not describe that log. Each of its records holds a pointer to its own text, by which it is found.

use ascribe_native::Memory;

use crate::VmStructs;

const SEARCHED_WORDS: usize = 64;
/// The JVM keeps 10 to 250 records of about 300 bytes.
const LARGEST_LOG: usize = 80 << 10;
/// A record starts with its time, its thread and that pointer.
const TEXT_WORD: usize = 3;
const LONGEST_RECORD_WORDS: usize = 80;
const COLLECTIONS: [&str; 8] = ["Collect", "GC", "G1", "Shenandoah", "CMS", "Parallel", "Gen", "Serial"];

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub name: String,
    /// In seconds since the JVM started.
    pub ended_at: f64,
    pub seconds: f64,
}

impl Operation {
    pub fn is_collection(&self) -> bool {
        // ZGC's are named `ZMarkStart`, `XMarkEnd` and so on.
        let is_of_zgc = matches!(self.name.as_bytes(), [b'Z' | b'X', b'A'..=b'Z', ..]);
        is_of_zgc || COLLECTIONS.iter().any(|part| self.name.contains(part))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct OperationLog {
    records: u64,
    record_bytes: usize,
    count: usize,
}

impl OperationLog {
    pub fn find(structs: &VmStructs, memory: &dyn Memory) -> Option<Self> {
        let log = memory.pointer(structs.any_field(&["Events::_vm_operations", "Events::_messages"])?)?;
        let is_record = |address: u64| {
            let text = address.wrapping_add(8 * TEXT_WORD as u64);
            memory.u64(text.wrapping_sub(8)) == Some(text)
        };
        let fields = memory.up_to(log, 8 * SEARCHED_WORDS);
        let records = fields.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).find(|&it| is_record(it))?;
        let record_bytes = 8 * (1..LONGEST_RECORD_WORDS).find(|&words| is_record(records + 8 * words as u64))?;
        let count = (0..LARGEST_LOG / record_bytes).take_while(|it| is_record(records + (it * record_bytes) as u64));
        Some(Self { records, record_bytes, count: count.count() })
    }

    /// The safepoints whose beginning and end are both still there, the oldest first.
    pub fn read(self, memory: &dyn Memory) -> Vec<Operation> {
        let bytes = memory.up_to(self.records, self.count * self.record_bytes);
        let record = |record: &[u8]| {
            let text = str::from_utf8(record.get(8 * TEXT_WORD..)?.split(|&byte| byte == 0).next()?).ok()?;
            Some((f64::from_le_bytes(*record.first_chunk()?), text.to_owned()))
        };
        let mut records: Vec<(f64, String)> = bytes.chunks_exact(self.record_bytes).filter_map(record).collect();
        records.sort_by(|one, other| one.0.total_cmp(&other.0));
        let operation = |(index, (ended_at, text)): (usize, &(f64, String))| {
            let text = text.strip_suffix(" done")?;
            let (kind, name) = text.split_once("VM operation: ")?;
            let (began_at, _) = records[..index].iter().rfind(|(_, earlier)| earlier == text)?;
            let is_safepoint = !kind.contains("non-safepoint") && !name.starts_with("Handshake");
            is_safepoint.then(|| Operation { name: name.into(), ended_at: *ended_at, seconds: ended_at - began_at })
        };
        records.iter().enumerate().filter_map(operation).collect()
    }
}
