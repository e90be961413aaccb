//! What an event says of a memory access: the keys of its attributes, and their values.

use crate::named_enum;

/// Where the variable lives: a [`Storage`].
pub const STORAGE: &str = "storage";
/// The member of a struct, such as `node.next`.
pub const FIELD: &str = "field";
/// How the address was found: a [`Recovery`].
pub const RECOVERY: &str = "recovery";
/// Which of the variable's [`PARTS`] equal parts, from `00`.
pub const PART: &str = "part";
/// The bytes of the variable, or of one of its blocks, to three digits.
pub const SIZE: &str = "size";
/// [`LOCAL`] or [`REMOTE`]: whether the page was on the NUMA node of the thread's CPU.
pub const LOCALITY: &str = "locality";
/// Where the hardware found the data: see [`level`].
pub const LEVEL: &str = "level";
/// The bytes between the addresses of successive turns of the loop, if they are many.
pub const STRIDE: &str = "stride";
/// [`FALSE_SHARING`] or [`TRUE_SHARING`], on a cache line that several threads were writing.
pub const SHARING: &str = "sharing";
/// [`REPEATED`] on the first touch of a block whose site had released as much before.
pub const ALLOCATION: &str = "allocation";

pub const REPEATED: &str = "repeated";
pub const PARTS: usize = 64;
pub const LOCAL: &str = "local";
pub const REMOTE: &str = "remote";
/// The threads write different bytes.
pub const FALSE_SHARING: &str = "false";
pub const TRUE_SHARING: &str = "true";

named_enum! {
    /// Where a variable lives.
    Storage {
        Static = "static",
        Heap = "heap",
        Mapped = "mmap",
        Stack = "stack",
        /// A Java object or array.
        Object = "object",
    }
}

named_enum! {
    /// How a sample's address was found, the surest first.
    Recovery {
        /// The processor or the kernel reported it.
        Reported = "reported",
        /// The instruction left its address registers intact.
        Exact = "exact",
        /// An overwritten register was computed again, from other registers and the stack's copy.
        Slice = "slice",
        /// The index is lost, so the variable is known and the element is not.
        Base = "base",
        /// A pointer was read from the program some milliseconds later.
        Reread = "reread",
        /// The variable is the one that this instruction used in an earlier sample.
        Sibling = "sibling",
        /// The variable is the one that the loaded pointer points into.
        Loaded = "loaded",
        /// The address is the one that comes next: in the loop's next turn or, under an emulator, in the next block.
        Ahead = "ahead",
    }
}

impl Recovery {
    /// Whether the address is certain. Otherwise the variable is inferred.
    pub fn is_exact(self) -> bool {
        self <= Self::Slice
    }
}

/// The level of the memory hierarchy in a PEBS or IBS sample's `perf_mem_data_src`, such as `L2` or `remote RAM`.
pub fn level(data_source: u64) -> Option<&'static str> {
    const MISS: u64 = 0b100;
    const HIT: u64 = 0b10;
    /// By the bits of `mem_lvl`, from its fourth.
    const OLD_LEVELS: [&str; 11] = [
        "L1",
        "fill buffer",
        "L2",
        "L3",
        "RAM",
        "remote RAM",
        "remote RAM",
        "remote cache",
        "remote cache",
        "I/O",
        "uncached",
    ];
    let (old, number, is_remote) = (data_source >> 5 & 0x3fff, data_source >> 33 & 0xf, data_source >> 37 & 1 == 1);
    let level = match number {
        1..=7 | 11 if is_remote => "remote cache",
        13 if is_remote => "remote RAM",
        1 => "L1",
        2 | 5 => "L2",
        3 => "L3",
        4 => "L4",
        6 | 7 | 11 => "cache",
        8 => "uncached",
        9 => "CXL",
        10 => "I/O",
        12 => "fill buffer",
        13 => "RAM",
        14 => "persistent memory",
        _ => OLD_LEVELS.get((old >> 3).trailing_zeros() as usize)?,
    };
    Some(match level {
        _ if old & (HIT | MISS) != MISS => level,
        "L1" => "beyond L1",
        "L2" => "beyond L2",
        "L3" => "beyond L3",
        _ => level,
    })
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn levels_come_from_the_new_fields_or_else_the_old() {
        let (hit, miss, number, remote) = (2 << 5, 4 << 5, |number: u64| number << 33, 1 << 37);
        assert_eq!(level(hit | number(2)), Some("L2"));
        assert_eq!(level(hit | number(13) | remote), Some("remote RAM"));
        assert_eq!(level(hit | 0x10 << 5), Some("fill buffer"));
        assert_eq!(level(miss | 0x40 << 5 | number(15)), Some("beyond L3"));
        assert_eq!(level(1 << 5 | number(15)), None);
    }
}
