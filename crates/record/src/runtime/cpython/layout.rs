//! The few offsets that are needed of an interpreter's structures.

use ascribe_native::Memory;
use ascribe_wire::chain;

pub const OLDEST: u8 = 9;
pub const NEWEST: u8 = 14;

#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The 12 of 3.12.
    pub minor: u8,
    pub is_free_threaded: bool,
    /// What every object starts with. Its last word is the object's type.
    pub object_header: u64,
    pub ascii_header: u64,
    /// In the runtime's state.
    pub first_interpreter: u64,
    /// In an interpreter's state.
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub modules: u64,
    /// Before 3.12, where it lies in the runtime's state. Then, where an interpreter's state points at it.
    pub gil: u64,
    /// In a thread's state.
    pub next_thread: u64,
    pub thread_descriptor: u64,
    pub current_frame: u64,
    /// Where what that points at has the youngest frame, if it is no frame itself.
    pub frame_in_current: Option<u64>,
    /// In a frame.
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub globals: u64,
    /// The byte that says whether native code has called it. Before 3.11, native code calls every frame.
    pub entry_mark: u64,
    /// In code.
    pub name: u64,
    pub file: u64,
    pub line_table: u64,
    pub first_line: u64,
    /// A word that holds a serial number, from 3.12 on.
    pub serial: u64,
    pub bytecode: u64,
    /// Where a free-threaded 3.14 keeps each thread's copy of the bytecode, and where a frame has its copy's index.
    pub bytecode_copies: Option<(u64, u64)>,
}

impl Layout {
    /// From the headers of each release.
    fn known(minor: u8) -> Self {
        let v9 = Self {
            minor,
            object_header: 16,
            ascii_header: 48,
            first_interpreter: 32,
            next_interpreter: 0,
            first_thread: 8,
            modules: 856,
            gil: 352,
            next_thread: 8,
            thread_descriptor: 176,
            current_frame: 24,
            previous: 24,
            code: 32,
            instruction: 104,
            globals: 48,
            name: 112,
            file: 104,
            line_table: 120,
            first_line: 40,
            serial: 40,
            ..Self::default()
        };
        let v11 = Self {
            first_interpreter: 40,
            first_thread: 16,
            modules: 888,
            gil: 360,
            thread_descriptor: 152,
            current_frame: 56,
            frame_in_current: Some(8),
            previous: 48,
            instruction: 56,
            globals: 8,
            entry_mark: 68,
            name: 128,
            file: 112,
            line_table: 136,
            first_line: 72,
            serial: 88,
            bytecode: 184,
            ..v9
        };
        match minor {
            9 => v9,
            10 => Self { instruction: 96, ..v9 },
            11 => v11,
            _ => Self {
                ascii_header: 40,
                first_thread: 72,
                modules: 944,
                gil: 384,
                thread_descriptor: 136,
                frame_in_current: Some(0),
                previous: 8,
                code: 0,
                globals: 24,
                entry_mark: 70,
                first_line: 68,
                bytecode: 192,
                ..v11
            },
        }
    }

    /// From the `_Py_DebugOffsets` at the start of the runtime's state, whose own layout is fixed for each release.
    fn described(minor: u8, memory: &dyn Memory, runtime: u64) -> Option<Self> {
        const LARGEST_OFFSET: u64 = 1 << 20;
        let word = |in_13: u64, in_14: u64| {
            memory.u64(runtime + if minor == 13 { in_13 } else { in_14 }).filter(|&it| it < LARGEST_OFFSET)
        };
        if memory.u64(runtime + 8)? >> 16 != 0x300 + u64::from(minor) {
            return None;
        }
        let is_free_threaded = word(16, 16)? == 1;
        let previous = word(232, 256)?;
        Some(Self {
            minor,
            is_free_threaded,
            object_header: word(352, 400).filter(|&size| size >= 16)?,
            ascii_header: word(560, 640)?,
            first_interpreter: word(40, 40)?,
            next_interpreter: word(64, 64)?,
            first_thread: word(72, 72)?,
            modules: word(88, 96)?,
            gil: word(112, 120)?,
            next_thread: word(168, 192)?,
            thread_descriptor: word(192, 216)?,
            current_frame: word(184, 208)?,
            frame_in_current: None,
            previous,
            code: word(240, 264)?,
            instruction: word(248, 272)?,
            globals: previous + 16,
            entry_mark: word(264, 288)?,
            name: word(296, 336)?,
            file: word(280, 320)?,
            line_table: word(304, 344)?,
            first_line: word(312, 352)?,
            serial: word(328, 368)?.checked_sub(8)?,
            bytecode: word(344, 384)?,
            bytecode_copies: if is_free_threaded && minor > 13 { Some((word(0, 392)?, word(0, 304)?)) } else { None },
        })
    }

    /// `runtime` is the address of `_PyRuntime` in `memory`.
    pub fn of(minor: u8, memory: &dyn Memory, runtime: u64) -> Option<Self> {
        match minor {
            OLDEST..=12 => Some(Self::known(minor)),
            13..=NEWEST => Self::described(minor, memory, runtime),
            _ => None,
        }
    }

    /// A link's words are the frame's instruction, its globals, and the word with its entry mark.
    pub fn for_chains(&self) -> chain::Layout {
        let word = |offset: u64| offset / 8 * 8;
        chain::Layout {
            previous: self.previous,
            code: self.code,
            words: [self.instruction, self.globals, word(self.entry_mark)],
            code_type: self.object_header - 8,
            identity: [self.name, self.file, self.line_table, word(self.first_line), word(self.serial)],
            length: self.object_header,
        }
    }
}
