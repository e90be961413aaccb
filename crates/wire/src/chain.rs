//! A chain: the linked list in which an interpreter keeps a thread's frames, outside the thread's stack.
//!
//! It changes within microseconds, so it is copied at the interrupt, by the agent or by a BPF program. Neither knows the
//! interpreter: the recorder describes it in a [`Spec`]. A frame's code can be freed before the recorder gets to read its
//! name. So the first copy in which a thread runs some code also holds the memory that names it.
//!
//! A copy is a row of words: a [`Link`] for each frame from the youngest, an [`End`], and pieces of memory. A piece is
//! its address, its length and its bytes, padded to a whole word.

pub const LINK_BYTES: usize = size_of::<Link>();
pub const MOST_LINKS: usize = 5760;
/// Of one copy. Further code waits for the next.
pub const MOST_DESCRIBED: usize = 16;
/// No offset of a [`Layout`] reaches past this.
pub const LARGEST_HEADER: usize = 192;
/// The most that a string or a table has before its content.
pub const TEXT_HEADER: usize = 80;
/// For the first three of [`Layout::identity`]: the most bytes for each element, and the most in all.
pub const TEXTS: [(usize, usize); 3] = [(4, 512), (4, 1024), (1, 4096)];
pub const LARGEST_DESCRIPTION: usize = 4 * 16 + LARGEST_HEADER + TEXTS[0].1 + TEXTS[1].1 + TEXTS[2].1;
pub const LARGEST_COPY: usize = MOST_LINKS * LINK_BYTES + 8 + MOST_DESCRIBED * LARGEST_DESCRIPTION;
/// A reference to code may keep flags in these bits.
pub const TAG_BITS: u64 = 7;
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
/// A table of the code that has been described has this many bits of index.
pub const DESCRIBED_BITS: u32 = 14;
/// A chain that comes back to a frame is half built. One frame in this many is remembered to find that out.
pub const MARK_EVERY: usize = 64;
/// It ends a [`Path`] early.
pub const NO_STEP: u64 = u64::MAX;
const PAGE: u64 = 4096;

/// Offsets of whole words, the same for all processes of one build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Layout {
    /// In a frame: its caller, and its code.
    pub previous: u64,
    pub code: u64,
    /// In a frame: what becomes [`Link::words`].
    pub words: [u64; 3],
    /// In code: its type.
    pub code_type: u64,
    /// In code: the pointers to its name, its file's name and its line table, and two more words that never change.
    pub identity: [u64; 5],
    /// In a string or a table: its length. The hash of a string follows.
    pub length: u64,
}

impl Layout {
    pub fn frame_bytes(&self) -> usize {
        self.words.into_iter().fold(self.previous.max(self.code), u64::max).saturating_add(8) as usize
    }

    pub fn code_bytes(&self) -> usize {
        self.identity.into_iter().fold(self.code_type, u64::max).saturating_add(8) as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Spec {
    pub layout: Layout,
    /// What all code has at [`Layout::code_type`].
    pub code_type: u64,
    /// From the thread pointer to the youngest frame: each step adds an offset, and loads the word there.
    pub path: Path,
    /// The start and the end of the instructions at which `path` leads to what is half built, and the way round that.
    pub building: [u64; 2],
    pub detour: Path,
}

pub type Path = [u64; 5];

pub type SpecWords = [u64; size_of::<Spec>() / 8];

impl Spec {
    pub fn to_words(self) -> SpecWords {
        // SAFETY: it is nothing but words.
        unsafe { std::mem::transmute(self) }
    }

    pub fn from_words(words: SpecWords) -> Self {
        // SAFETY: any words are a valid one.
        unsafe { std::mem::transmute(words) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Link {
    pub frame: u64,
    pub code: u64,
    /// Tells the code from any other that has lain at its address. Zero if there is no code at all.
    pub identity: u64,
    pub words: [u64; 3],
}

/// No frame lies at these addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Root = 0,
    TooLong = 1,
    Unreadable = 2,
}

/// Fills a buffer from the memory at an address, and says whether all of that could be read.
pub trait Read: FnMut(u64, &mut [u8]) -> bool {}
impl<F: FnMut(u64, &mut [u8]) -> bool> Read for F {}

fn word_in(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset as usize..)?.first_chunk()?))
}

fn read_word(read: &mut impl Read, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
}

pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(HASH_FACTOR);
    product ^ product >> 32
}

struct Output<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Output<'_> {
    fn push(&mut self, words: &[u64]) {
        for word in words {
            self.bytes[self.len..self.len + 8].copy_from_slice(&word.to_le_bytes());
            self.len += 8;
        }
    }

    /// A piece may reach past its object, into a page that is not there.
    fn push_piece(&mut self, read: &mut impl Read, address: u64, len: usize) {
        for len in [len, len.min((PAGE - address % PAGE) as usize)] {
            if read(address, &mut self.bytes[self.len + 16..][..len]) {
                self.push(&[address, len as u64]);
                self.len += len.next_multiple_of(8);
                return;
            }
        }
    }
}

impl Spec {
    /// Zero if no code lies there.
    pub fn identity(&self, code: u64, read: &mut impl Read) -> u64 {
        let mut hash = || {
            let mut header = [0; LARGEST_HEADER];
            let header = header.get_mut(..self.layout.code_bytes())?;
            if !read(code, header) || word_in(header, self.layout.code_type)? != self.code_type {
                return None;
            }
            let name = word_in(header, self.layout.identity[0])?;
            let mut hash =
                mix(code, read_word(read, name.wrapping_add(self.layout.length).wrapping_add(8)).unwrap_or(0));
            for offset in self.layout.identity {
                hash = mix(hash, word_in(header, offset)?);
            }
            Some(hash | 1)
        };
        hash().unwrap_or(0)
    }

    fn describe(&self, code: u64, read: &mut impl Read, output: &mut Output) {
        output.push_piece(read, code, self.layout.code_bytes());
        for (offset, (scale, most)) in self.layout.identity.into_iter().zip(TEXTS) {
            let Some(text) = read_word(read, code.wrapping_add(offset)) else { return };
            let length = read_word(read, text.wrapping_add(self.layout.length)).unwrap_or(0).min(most as u64);
            output.push_piece(read, text, (TEXT_HEADER + length as usize * scale).min(most));
        }
    }

    /// None for a thread that runs none of the interpreter's frames. `pc` is where it has been interrupted, if it has.
    pub fn youngest_frame(&self, thread_pointer: u64, pc: Option<u64>, read: &mut impl Read) -> Option<u64> {
        let is_building = pc.is_some_and(|pc| (self.building[0]..self.building[1]).contains(&pc));
        let mut address = thread_pointer;
        for step in if is_building { self.detour } else { self.path }.into_iter().take_while(|&step| step != NO_STEP) {
            address = read_word(read, address.wrapping_add(step)).filter(|&address| address != 0)?;
        }
        Some(address)
    }

    /// Copies the chain from `frame` into `buffer`, which has room for [`LARGEST_COPY`], and returns the copy's length.
    /// `is_new` says of an identity whether its code needs describing. Nothing is allocated.
    pub fn copy(
        &self,
        mut frame: u64,
        read: &mut impl Read,
        mut is_new: impl FnMut(u64) -> bool,
        buffer: &mut [u8],
    ) -> usize {
        let mut output = Output { bytes: buffer, len: 0 };
        let mut header = [0; LARGEST_HEADER];
        let Some(header) = header.get_mut(..self.layout.frame_bytes()) else { return 0 };
        let (mut new, mut new_count) = ([0; MOST_DESCRIBED], 0);
        let (mut last_code, mut identity, mut mark) = (0, 0, 0);
        let end = loop {
            if frame == 0 {
                break End::Root;
            } else if output.len == MOST_LINKS * LINK_BYTES {
                break End::TooLong;
            } else if frame == mark || !read(frame, header) {
                break End::Unreadable;
            }
            if output.len.is_multiple_of(MARK_EVERY * LINK_BYTES) {
                mark = frame;
            }
            let word = |offset| word_in(header, offset).unwrap_or(0);
            let code = word(self.layout.code) & !TAG_BITS;
            if code != last_code {
                last_code = code;
                identity = self.identity(code, read);
                if identity != 0 && new_count < MOST_DESCRIBED && is_new(identity) {
                    new[new_count] = code;
                    new_count += 1;
                }
            }
            output.push(&[frame, code, identity]);
            output.push(&self.layout.words.map(word));
            frame = word(self.layout.previous);
        };
        output.push(&[end as u64]);
        for &code in &new[..new_count] {
            self.describe(code, read, &mut output);
        }
        output.len
    }
}

/// A copy, as its reader sees it.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    links: &'a [u8],
    pub end: End,
    pieces: &'a [u8],
}

impl<'a> Chain<'a> {
    /// Any bytes are safe to pass.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut len = 0;
        let end = loop {
            match word_in(bytes, len as u64)? {
                0 => break End::Root,
                1 => break End::TooLong,
                2 => break End::Unreadable,
                _ => len += LINK_BYTES,
            }
        };
        Some(Self { links: &bytes[..len], end, pieces: &bytes[len + 8..] })
    }

    /// The youngest first.
    pub fn links(&self) -> impl DoubleEndedIterator<Item = Link> + use<'a> {
        self.links.as_chunks::<LINK_BYTES>().0.iter().map(|link| {
            let [frame, code, identity, words @ ..]: [u64; 6] =
                std::array::from_fn(|index| u64::from_le_bytes(link.as_chunks().0[index]));
            Link { frame, code, identity, words }
        })
    }

    /// Addresses, with the bytes that lay there.
    pub fn pieces(&self) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let mut rest = self.pieces;
        std::iter::from_fn(move || {
            let (address, len) = (word_in(rest, 0)?, word_in(rest, 8)? as usize);
            let bytes = rest.get(16..)?.get(..len)?;
            rest = rest.get(16 + len.next_multiple_of(8)..)?;
            Some((address, bytes))
        })
    }

    /// Equal for chains that are at the same instructions of the same code. The first of [`Link::words`] is taken for
    /// the instruction.
    pub fn hash(&self) -> u64 {
        let running = self.links().filter(|link| link.identity != 0);
        running.fold(self.end as u64, |hash, link| mix(mix(hash, link.identity), u64::from(link.words[0] as u32))) | 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEC: Spec = Spec {
        layout: Layout { previous: 0, code: 8, words: [16; 3], code_type: 0, identity: [8, 8, 8, 0, 0], length: 0 },
        code_type: 77,
        path: [8, NO_STEP, 0, 0, 0],
        building: [100, 200],
        detour: [8, 0, NO_STEP, 0, 0],
    };

    /// Words from address zero: a thread's slot, two frames, their code and its name.
    fn memory(oldest_previous: u64) -> Vec<u8> {
        let words = [0, 16, 40, 64 | 1, 5, oldest_previous, 64, 6, 77, 80, 1, 9];
        [&words.map(u64::to_le_bytes).concat()[..], &[0; 100]].concat()
    }

    fn copied(memory: &[u8]) -> Vec<u8> {
        let mut read = |address: u64, buffer: &mut [u8]| {
            memory.get(address as usize..address as usize + buffer.len()).map(|it| buffer.copy_from_slice(it)).is_some()
        };
        let mut buffer = vec![0; LARGEST_COPY];
        let len = SPEC.copy(SPEC.youngest_frame(0, None, &mut read).unwrap(), &mut read, |_| true, &mut buffer);
        buffer[..len].to_vec()
    }

    #[test]
    fn a_copy_holds_each_frame_and_describes_its_code_once() {
        let bytes = copied(&memory(0));
        let chain = Chain::parse(&bytes).unwrap();
        let links: Vec<_> = chain.links().map(|link| (link.frame, link.code, link.words[0])).collect();
        assert_eq!((links, chain.end), (vec![(16, 64, 5), (40, 64, 6)], End::Root));
        assert_eq!(Vec::from_iter(chain.pieces().map(|(address, it)| (address, it.len())))[..2], [(64, 16), (80, 84)]);
        for len in 0..bytes.len() {
            assert!(Chain::parse(&bytes[..len]).is_none_or(|cut| cut.pieces().count() < 4));
        }
    }

    #[test]
    fn a_circle_and_a_wild_pointer_end_the_copy() {
        let ends = [16, 1 << 40].map(|previous| Chain::parse(&copied(&memory(previous))).unwrap().end);
        assert_eq!(ends, [End::Unreadable; 2]);
    }

    #[test]
    fn a_frame_that_is_being_built_is_passed_by() {
        let mut read = |address: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&memory(0)[address as usize..][..buffer.len()]);
            true
        };
        assert_eq!([99, 100, 200].map(|pc| SPEC.youngest_frame(0, Some(pc), &mut read)), [16, 40, 16].map(Some));
    }

    #[test]
    fn other_code_at_the_same_addresses_has_another_identity() {
        let mut renamed = memory(0);
        renamed[88] = 10;
        let [one, other] = [memory(0), renamed].map(|it| Chain::parse(&copied(&it)).unwrap().links().next().unwrap());
        assert!(one.identity != 0 && other.identity != 0 && one.identity != other.identity);
    }
}
