//! A sample's fields, in the order of `perf_event_open(2)`.

use ascribe_linux::perf::Fields;
use perf_event_open_sys::bindings as sys;

use super::attribute::Attribute;

type Words<'a> = &'a [[u8; 8]];

#[derive(Default)]
pub(super) struct Sample<'a> {
    pub ip: Option<u64>,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub address: Option<u64>,
    pub period: Option<u64>,
    /// The ids and counts of the events that were read with it.
    pub counters: Vec<(u64, u64)>,
    pub chain: Words<'a>,
    /// From, to and flags of each call that is still open, if the branch stack holds those.
    pub calls: Words<'a>,
    /// Empty unless they are a 64-bit thread's.
    pub registers: Words<'a>,
    pub stack: &'a [u8],
    pub weight: Option<u64>,
    pub data_source: Option<u64>,
}

fn words<'a>(fields: &mut Fields<'a>, count: u64) -> Option<Words<'a>> {
    Some(fields.bytes((count as usize).checked_mul(8)?)?.as_chunks().0)
}

fn counters(fields: &mut Fields, format: u64) -> Option<Vec<(u64, u64)>> {
    let count = |flags: u32| u64::from((format & u64::from(flags)).count_ones());
    let times = count(sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING);
    let (first, _times) = (fields.u64()?, words(fields, times)?);
    let (is_group, mut counters) = (count(sys::PERF_FORMAT_GROUP) == 1, Vec::new());
    for _ in 0..if is_group { first } else { 1 } {
        let value = if is_group { fields.u64()? } else { first };
        let id = words(fields, count(sys::PERF_FORMAT_ID))?.first();
        counters.extend(id.map(|&id| (u64::from_le_bytes(id), value)));
        words(fields, count(sys::PERF_FORMAT_LOST))?;
    }
    Some(counters)
}

impl<'a> Sample<'a> {
    pub fn parse(body: &'a [u8], attribute: &Attribute) -> Option<Self> {
        let fields = &mut Fields(body);
        let word = |fields: &mut Fields, field| if attribute.has(field) { fields.u64().map(Some) } else { Some(None) };
        fields.bytes(attribute.bytes_of(sys::PERF_SAMPLE_IDENTIFIER))?;
        let (ip, ids) = (word(fields, sys::PERF_SAMPLE_IP)?, word(fields, sys::PERF_SAMPLE_TID)?.unwrap_or(0));
        let (time, address) = (word(fields, sys::PERF_SAMPLE_TIME)?.unwrap_or(0), word(fields, sys::PERF_SAMPLE_ADDR)?);
        fields.bytes(attribute.bytes_of(sys::PERF_SAMPLE_ID | sys::PERF_SAMPLE_STREAM_ID | sys::PERF_SAMPLE_CPU))?;
        let period = word(fields, sys::PERF_SAMPLE_PERIOD)?.or(attribute.period);
        let mut sample =
            Self { ip, pid: ids as i32, tid: (ids >> 32) as i32, time, address, period, ..Self::default() };
        if attribute.has(sys::PERF_SAMPLE_READ) {
            sample.counters = counters(fields, attribute.read_format)?;
        }
        let chain_len = word(fields, sys::PERF_SAMPLE_CALLCHAIN)?;
        sample.chain = words(fields, chain_len.unwrap_or(0))?;
        if attribute.has(sys::PERF_SAMPLE_RAW) {
            fields.u32().and_then(|len| fields.bytes(len as usize))?;
        }
        if let Some(count) = word(fields, sys::PERF_SAMPLE_BRANCH_STACK)? {
            let has = |flag: u32| attribute.branch_sample_type & u64::from(flag) != 0;
            words(fields, has(sys::PERF_SAMPLE_BRANCH_HW_INDEX).into())?;
            let branches = words(fields, count.checked_mul(3)?)?;
            sample.calls = if has(sys::PERF_SAMPLE_BRANCH_CALL_STACK) { branches } else { &[] };
            words(fields, if has(sys::PERF_SAMPLE_BRANCH_COUNTERS) { count } else { 0 })?;
        }
        if let Some(abi @ 1..) = word(fields, sys::PERF_SAMPLE_REGS_USER)? {
            let registers = words(fields, attribute.user_registers.count_ones().into())?;
            sample.registers = if abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64) { registers } else { &[] };
        }
        if let Some(reserved @ 1..) = word(fields, sys::PERF_SAMPLE_STACK_USER)? {
            sample.stack = fields.bytes(reserved as usize)?.get(..fields.u64()? as usize)?;
        }
        // The first member of a weight struct is the latency.
        let weight_struct = word(fields, sys::PERF_SAMPLE_WEIGHT_STRUCT)?.map(|word| word & 0xffff_ffff);
        sample.weight = word(fields, sys::PERF_SAMPLE_WEIGHT)?.or(weight_struct);
        sample.data_source = word(fields, sys::PERF_SAMPLE_DATA_SRC)?;
        Some(sample)
    }
}
