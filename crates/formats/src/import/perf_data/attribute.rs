//! A `perf_event_attr`: which event was sampled, and which fields its records have.

use ascribe_linux::perf::Counter;
use ascribe_linux::perf::Fields;

pub(super) struct Attribute {
    pub name: String,
    /// Nothing if it samples at a frequency.
    pub period: Option<u64>,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    /// Whether records other than samples end in their time.
    pub has_trailer: bool,
    sample_type: u64,
}

impl Attribute {
    /// An older perf writes fewer fields, and the missing ones are zero.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |index: usize| Fields(bytes.get(index * 8..).unwrap_or_default()).u64().unwrap_or(0);
        let [kind, config, period, sample_type, read_format, flags] = Fields(bytes).words()?;
        let flag = |bit: u32| flags >> bit & 1 == 1;
        let known = Counter::generic_name(kind as u32, config);
        let mut name = known.map_or_else(|| format!("event-{}-{config:#x}", kind as u32), String::from);
        // As perf spells them: the privilege levels that are not excluded, then the precision.
        let levels = [(5, 'k'), (4, 'u'), (6, 'h')].into_iter().filter(|&(bit, _)| flags & 0x70 != 0 && !flag(bit));
        let mut modifiers: String = levels.map(|(_, letter)| letter).collect();
        modifiers += &"p".repeat((flags >> 15 & 3) as usize);
        if !modifiers.is_empty() {
            name = format!("{name}:{modifiers}{}", if flag(20) { "H" } else { "" });
        }
        let (branch_sample_type, user_registers) = (word(9), word(10));
        let (period, has_trailer) = ((!flag(10)).then_some(period), flag(18));
        Some(Self { name, period, read_format, branch_sample_type, user_registers, has_trailer, sample_type })
    }

    pub fn has(&self, fields: u32) -> bool {
        self.sample_type & u64::from(fields) != 0
    }

    /// The bytes that those of these one-word fields take which its records have.
    pub fn bytes_of(&self, fields: u32) -> usize {
        (self.sample_type & u64::from(fields)).count_ones() as usize * 8
    }
}
