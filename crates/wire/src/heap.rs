//! What the agent tells of a native program's heap: records for large blocks, and a shadow map for small ones.

use crate::{Head, Kind};

/// Blocks of this size or more get a record each.
pub const LARGE: usize = 4096;

/// The shadow map is a table of pointers to leaves. A leaf has one 16-bit slot for each granule of its span.
pub mod shadow {
    pub const GRANULE: usize = 16;
    pub const LEAF_SPAN: usize = 64 << 20;
    pub const LEAVES: usize = (1 << crate::arch::ADDRESS_BITS) / LEAF_SPAN;
    /// Set in a block's first slot. The other bits of each of its slots are its site.
    pub const FIRST: u16 = 0x8000;
    /// The first slot of a block whose release needs a record.
    pub const RECORDED: u16 = u16::MAX;
}

/// The site of all blocks that came after the table of sites was full. Others lie between zero and this.
pub const OTHER_SITES: u16 = 0x7ffe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub site: u16,
    pub is_mapping: bool,
    /// The allocated bytes that it stands for, or zero if it is no allocation sample.
    pub weight: u64,
    /// Known only for an allocation sample.
    pub tid: u32,
}

/// An allocation is stamped after the real call and a release before it, so that two owners never overlap in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Allocated(Block),
    Freed { address: u64 },
    Unmapped { address: u64, size: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeapRecord {
    /// The first record, with the address of the shadow map's table.
    Begin {
        shadow: u64,
    },
    /// A call path that allocates, as return addresses from the innermost. A recursion is kept once.
    Site {
        site: u16,
        is_whole: bool,
        addresses: Vec<u64>,
        /// A copy of the thread's [chain](crate::chain), or nothing.
        chain: Vec<u8>,
    },
    Change {
        time: u64,
        change: Change,
    },
}

const BEGIN: u64 = 0;
const SITE: u64 = 1;
const ALLOCATED: u64 = 2;
const FREED: u64 = 3;
const UNMAPPED: u64 = 4;

fn head(value: u64, detail: u64) -> Head<'static> {
    Head { kind: Kind::Heap, value, detail, text: "" }
}

pub fn begin_head(shadow: u64) -> Head<'static> {
    head(BEGIN, shadow)
}

/// Whether a record only prepares for later ones.
pub fn is_preparatory(head: &Head) -> bool {
    head.kind == Kind::Heap && matches!(head.value, BEGIN | SITE)
}

/// That many return addresses follow it, and then the chain.
pub fn site_head(site: u16, is_whole: bool, frames: usize) -> Head<'static> {
    head(SITE, (frames as u64) << 32 | u64::from(site) << 1 | u64::from(is_whole))
}

impl Change {
    /// A head, and the numbers that follow it.
    pub fn encode(self, time: u64) -> (Head<'static>, [u64; 4]) {
        match self {
            Self::Allocated(Block { address, size, site, is_mapping, weight, tid }) => {
                let rest = u64::from(tid) << 32 | u64::from(is_mapping) << 16 | u64::from(site);
                (head(ALLOCATED, time), [address, size, weight, rest])
            }
            Self::Freed { address } => (head(FREED, time), [address, 0, 0, 0]),
            Self::Unmapped { address, size } => (head(UNMAPPED, time), [address, size, 0, 0]),
        }
    }
}

impl HeapRecord {
    pub(crate) fn decode(value: u64, detail: u64, body: &[u8]) -> Option<Self> {
        let mut numbers = body.as_chunks().0.iter().map(|number| u64::from_le_bytes(*number));
        let mut next = || numbers.next();
        let change = match value {
            BEGIN => return Some(Self::Begin { shadow: detail }),
            SITE => {
                let (site, is_whole) = ((detail as u32 >> 1).try_into().ok()?, detail & 1 == 1);
                let frames = MAX_PATH.min((detail >> 32) as usize);
                let chain = body.get(8 * frames..)?.to_vec();
                return Some(Self::Site { site, is_whole, addresses: numbers.take(frames).collect(), chain });
            }
            ALLOCATED => {
                let (address, size, weight, rest) = (next()?, next()?, next()?, next()?);
                let (site, is_mapping, tid) = (rest as u16, rest >> 16 & 1 == 1, (rest >> 32) as u32);
                Change::Allocated(Block { address, size, site, is_mapping, weight, tid })
            }
            FREED => Change::Freed { address: next()? },
            UNMAPPED => Change::Unmapped { address: next()?, size: next()? },
            _ => return None,
        };
        Some(Self::Change { time: detail, change })
    }
}

/// The most frames of a site.
pub const MAX_PATH: usize = 48;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_round_trip_and_short_ones_are_refused() {
        let block = Block { address: 1 << 40, size: 9, site: OTHER_SITES, is_mapping: true, weight: 7, tid: u32::MAX };
        for change in [Change::Allocated(block), Change::Freed { address: 5 }, Change::Unmapped { address: 5, size: 6 }]
        {
            let (head, numbers) = change.encode(99);
            let decode = |body| HeapRecord::decode(head.value, head.detail, body);
            let body = numbers.map(u64::to_le_bytes).concat();
            assert_eq!([decode(&body), decode(&body[..7])], [Some(HeapRecord::Change { time: 99, change }), None]);
        }
    }
}
