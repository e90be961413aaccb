//! Finds a few fields of the running kernel's structures in its type information.
//!
//! Libraries for that format index all of its 100,000 types first, which takes longer than a script needs to start.

use std::{fs, io};

use crate::arch::THREAD_POINTER_FIELDS;

const STRUCT: u32 = 4;
const UNION: u32 = 5;

pub struct TaskOffsets {
    /// In `task_struct`.
    pub memory: u64,
    pub thread_pointer: u64,
    /// In `mm_struct`.
    pub stack_start: u64,
    pub code_end: u64,
}

struct Types<'a> {
    words: &'a [[u8; 4]],
    names: &'a [u8],
    /// Where each type starts in `words`, by its id less one, as far as they have been read.
    starts: Vec<usize>,
    read: usize,
}

impl<'a> Types<'a> {
    fn parse(file: &'a [u8]) -> Option<Self> {
        let header = |index: usize| Some(u32::from_ne_bytes(*file.as_chunks().0.get(index)?) as usize);
        let section = |index| file.get(header(1)? + header(index)?..)?.get(..header(index + 1)?);
        Some(Self { words: section(2)?.as_chunks().0, names: section(4)?, starts: Vec::new(), read: 0 })
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.words.get(at).copied().map(u32::from_ne_bytes)
    }

    fn is_named(&self, at: usize, name: &str) -> Option<bool> {
        let rest = self.names.get(self.word(at)? as usize..)?.strip_prefix(name.as_bytes());
        Some(rest.is_some_and(|rest| rest.starts_with(&[0])))
    }

    fn kind_and_count(&self, start: usize) -> Option<(u32, usize)> {
        self.word(start + 1).map(|info| (info >> 24 & 0x1f, (info & 0xffff) as usize))
    }

    fn start_of(&mut self, id: usize) -> Option<usize> {
        while self.starts.len() < id {
            let (kind, count) = self.kind_and_count(self.read)?;
            self.starts.push(self.read);
            self.read += 3 + match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | 15 | 19 => 3 * count,
                _ => return None,
            };
        }
        self.starts.get(id.checked_sub(1)?).copied()
    }

    fn structure(&mut self, name: &str) -> Option<usize> {
        for id in 1.. {
            let start = self.start_of(id)?;
            if self.kind_and_count(start)?.0 == STRUCT && self.is_named(start, name)? {
                return Some(id);
            }
        }
        None
    }

    /// A member's offset and type. It may lie in a structure without a name.
    fn member(&mut self, id: usize, name: &str) -> Option<(u64, usize)> {
        let start = self.start_of(id)?;
        let (_, count) = self.kind_and_count(start).filter(|(kind, _)| [STRUCT, UNION].contains(kind))?;
        for member in (0..count).map(|index| start + 3 + 3 * index) {
            let (its_type, offset) =
                (self.word(member + 1)? as usize, u64::from(self.word(member + 2)? & 0xff_ffff) / 8);
            if self.is_named(member, name)? {
                return Some((offset, its_type));
            }
            if self.is_named(member, "")?
                && let Some((inner, its_type)) = self.member(its_type, name)
            {
                return Some((offset + inner, its_type));
            }
        }
        None
    }

    fn offset(&mut self, structure: usize, path: &[&str]) -> Option<u64> {
        let (mut sum, mut id) = (0, structure);
        for name in path {
            let (offset, its_type) = self.member(id, name)?;
            sum += offset;
            id = its_type;
        }
        Some(sum)
    }
}

impl TaskOffsets {
    fn find(file: &[u8]) -> Option<Self> {
        let mut types = Types::parse(file)?;
        let (task, memory) = (types.structure("task_struct")?, types.structure("mm_struct")?);
        Some(Self {
            memory: types.offset(task, &["mm"])?,
            thread_pointer: types.offset(task, THREAD_POINTER_FIELDS)?,
            stack_start: types.offset(memory, &["start_stack"])?,
            code_end: types.offset(memory, &["end_code"])?,
        })
    }

    pub fn of_running_kernel() -> io::Result<Self> {
        Self::find(&fs::read("/sys/kernel/btf/vmlinux")?)
            .ok_or_else(|| io::Error::other("the kernel's BTF does not describe its tasks as expected"))
    }
}
