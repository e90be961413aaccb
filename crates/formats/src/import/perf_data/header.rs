//! What a file says of its events and its machine: in a header and a trailer, or in a pipe as records.

use ascribe_linux::perf::Fields;
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::attribute::Attribute;
use super::{Fault, Record};
use crate::import::binaries::{Binaries, hex};

const ATTRIBUTE_RECORD: u32 = 64;
const BUILD_ID_RECORD: u32 = 67;
const EVENT_UPDATE_RECORD: u32 = 78;
const FEATURE_RECORD: u32 = 80;
const UPDATE_OF_NAME: u64 = 2;

const BUILD_IDS: u64 = 2;
const HOSTNAME: u64 = 3;
const OS_RELEASE: u64 = 4;
const ARCHITECTURE: u64 = 6;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const DIRECTORY: u64 = 24;

#[derive(Default)]
pub(super) struct Session {
    pub attributes: Vec<Attribute>,
    pub host: String,
    pub os_release: String,
    pub architecture: String,
    pub command: Vec<String>,
    pub binaries: Binaries,
    /// The index of each id's attribute.
    by_id: FxHashMap<u64, usize>,
}

fn string(fields: &mut Fields) -> Option<String> {
    let len = fields.u32()?;
    Some(Fields(fields.bytes(len as usize)?).text())
}

impl Session {
    /// Returns the records, and whether they and the trailer are whole.
    pub fn read_header<'a>(&mut self, file: &'a [u8]) -> Result<(&'a [u8], bool), Fault> {
        let section = |offset: u64, len: u64| file.get(offset as usize..)?.get(..len as usize);
        let [_, header_len, entry_len, entries_at, entries_len, data_at, data_len, _, _, features] =
            Fields(file).words().ok_or(Fault::Cut)?;
        if entry_len < 64 || entries_len < entry_len || entries_at.min(data_at) < header_len.max(72) {
            return Err(Fault::damaged("its header has an impossible size or offset"));
        }
        if features >> DIRECTORY & 1 == 1 {
            return Err(Fault::Refused(
                "it is part of a `perf record --threads` directory: give the output of `perf script`".into(),
            ));
        }
        let mut unread_ids = file.len();
        for entry in section(entries_at, entries_len).ok_or(Fault::Cut)?.chunks_exact(entry_len as usize) {
            let (attribute, ids) = entry.split_at(entry.len() - 16);
            let ids = Fields(ids).words().and_then(|[offset, len]| section(offset, len)).ok_or(Fault::Cut)?;
            unread_ids =
                unread_ids.checked_sub(ids.len()).ok_or_else(|| Fault::damaged("its events share their ids"))?;
            self.add_attribute(attribute, ids).ok_or(Fault::Cut)?;
        }
        // perf writes the length when it ends.
        let Some(data) = section(data_at, data_len).filter(|_| data_len > 0) else {
            return Ok((file.get(data_at as usize..).ok_or(Fault::Cut)?, false));
        };
        let (mut table, mut is_whole) = (Fields(&file[data_at as usize + data.len()..]), true);
        for feature in (0..64).filter(|feature| features >> feature & 1 == 1) {
            match table.words().and_then(|[offset, len]| section(offset, len)) {
                Some(body) => _ = self.read_feature(feature, Fields(body)),
                None => is_whole = false,
            }
        }
        Ok((data, is_whole))
    }

    pub fn read_record(&mut self, record: Record) -> Result<(), Fault> {
        let mut fields = Fields(record.body);
        match record.kind {
            ATTRIBUTE_RECORD => {
                let parts = fields.u64().and_then(|word| record.body.split_at_checked((word >> 32) as usize));
                let added = parts.and_then(|(attribute, ids)| self.add_attribute(attribute, ids));
                return added.ok_or_else(|| Fault::damaged("an event's description is too short"));
            }
            BUILD_ID_RECORD => _ = self.read_build_id(record),
            FEATURE_RECORD => _ = fields.u64().and_then(|feature| self.read_feature(feature, fields)),
            EVENT_UPDATE_RECORD => {
                if let Some([UPDATE_OF_NAME, id]) = fields.words()
                    && let Some(&index) = self.by_id.get(&id)
                {
                    self.attributes[index].name = fields.text();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_attribute(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        self.attributes.push(Attribute::parse(attribute)?);
        let index = self.attributes.len() - 1;
        self.by_id.extend(ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), index)));
        Some(())
    }

    fn read_build_id(&mut self, record: Record) -> Option<()> {
        let mut fields = Fields(record.body);
        let (_pid, id, _padding) = (fields.u32()?, fields.bytes(20)?, fields.u32()?);
        self.binaries.expect(&fields.text(), hex(id));
        Some(())
    }

    /// A feature that cannot be read is done without.
    fn read_feature(&mut self, feature: u64, mut fields: Fields) -> Option<()> {
        match feature {
            BUILD_IDS => {
                while let Some(record) = Record::take(&mut fields.0).ok()? {
                    self.read_build_id(record)?;
                }
            }
            HOSTNAME => self.host = string(&mut fields)?,
            OS_RELEASE => self.os_release = string(&mut fields)?,
            ARCHITECTURE => self.architecture = string(&mut fields)?,
            COMMAND_LINE => self.command = (0..fields.u32()?).map(|_| string(&mut fields)).collect::<Option<_>>()?,
            EVENT_NAMES => {
                let (count, attribute_len) = (fields.u32()?, fields.u32()?);
                for attribute in self.attributes.iter_mut().take(count as usize) {
                    let ids = fields.bytes(attribute_len as usize).and_then(|_| fields.u32())?;
                    attribute.name = string(&mut fields)?;
                    fields.bytes(ids as usize * 8)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn index_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index of a record's attribute. All of a file's events keep their id in the same place.
    pub fn event_of(&self, record: Record) -> Option<usize> {
        let first = self.attributes.first()?;
        let at = match (record.kind == sys::PERF_RECORD_SAMPLE, first.has(sys::PERF_SAMPLE_IDENTIFIER)) {
            _ if self.attributes.len() == 1 => return Some(0),
            (true, true) => 0,
            (true, false) if first.has(sys::PERF_SAMPLE_ID) => first
                .bytes_of(sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME | sys::PERF_SAMPLE_ADDR),
            (false, true) => record.body.len().checked_sub(8)?,
            (_, false) => return Some(0),
        };
        match Fields(record.body.get(at..)?).u64()? {
            // What perf made up for the processes that were there before it.
            0 => Some(0),
            id => self.index_of(id),
        }
    }

    pub fn time_of(&self, record: Record) -> Option<u64> {
        let attribute = Some(&self.attributes[self.event_of(record)?]).filter(|it| it.has(sys::PERF_SAMPLE_TIME))?;
        let at = match record.kind {
            sys::PERF_RECORD_SAMPLE => {
                attribute.bytes_of(sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID)
            }
            _ if attribute.has_trailer => {
                let later = sys::PERF_SAMPLE_ID
                    | sys::PERF_SAMPLE_STREAM_ID
                    | sys::PERF_SAMPLE_CPU
                    | sys::PERF_SAMPLE_IDENTIFIER;
                record.body.len().checked_sub(8 + attribute.bytes_of(later))?
            }
            _ => return None,
        };
        Fields(record.body.get(at..)?).u64()
    }
}
