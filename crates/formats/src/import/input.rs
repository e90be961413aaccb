//! A file's content, unpacked if it is gzipped, in the shape that its format wants.

use std::cell::{Cell, OnceCell};
use std::char::REPLACEMENT_CHARACTER;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, Take};
use std::path::Path;
use std::rc::Rc;

use ascribe_native::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Fault, json, limits};

/// Room for a few lines of the deepest stacks.
const HEAD_BYTES: u64 = 4 << 20;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];

/// The start of a file's content.
pub(super) struct Head {
    pub bytes: Vec<u8>,
    text: OnceCell<String>,
}

impl Head {
    /// Whatever the encoding. A binary format is told before anyone asks for it.
    pub fn text(&self) -> &str {
        self.text.get_or_init(|| io::read_to_string(decode(&self.bytes[..])).unwrap_or_default())
    }

    /// The text from its first bracket on, if it starts like a JSON object or an array of them.
    pub fn json(&self) -> Option<&str> {
        let is_skipped = |line: &&str| line.trim().is_empty() || json::is_comment(line);
        let skipped: usize = self.text().split_inclusive('\n').take_while(is_skipped).map(str::len).sum();
        let text = self.text()[skipped..].trim_start();
        let second = text.get(1..)?.trim_start();
        let is_json = match text.as_bytes()[0] {
            b'{' => second.starts_with('"'),
            b'[' => second.starts_with('{'),
            _ => return None,
        };
        (is_json || json::is_comment(second)).then_some(text)
    }
}

pub(super) struct Input {
    content: Box<dyn Read>,
    /// The file, if it is a regular one and not compressed.
    plain: Option<File>,
    cut: Rc<Cell<bool>>,
    garbled_line: Rc<Cell<Option<usize>>>,
}

/// The first `len` bytes, and all of them.
fn peek(mut reader: impl Read + 'static, len: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(len).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

/// Gives valid UTF-8, from UTF-8 or from what a byte-order mark names.
fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)
}

impl Input {
    pub fn open(path: &Path) -> Result<(Self, Head), Fault> {
        let file = File::open(path)?;
        let ((magic, mut content), cut) = (peek(file.try_clone()?, 3)?, Rc::<Cell<bool>>::default());
        let plain = (magic != GZIP_MAGIC && file.metadata()?.is_file()).then_some(file);
        if magic == GZIP_MAGIC {
            let decoder = MultiGzDecoder::new(content.take(u64::MAX));
            content = Box::new(Gunzip { decoder, unpacked: 0, cut: cut.clone() });
        }
        let (bytes, content) = peek(content, HEAD_BYTES)?;
        Ok((Self { content, plain, cut, garbled_line: Rc::default() }, Head { text: OnceCell::new(), bytes }))
    }

    /// Set once the compressed stream has been found to end too soon.
    pub fn cut(&self) -> Rc<Cell<bool>> {
        self.cut.clone()
    }

    /// Set to the first line of a text that has bytes which could not be decoded.
    pub fn garbled_line(&self) -> Rc<Cell<Option<usize>>> {
        self.garbled_line.clone()
    }

    pub fn stream(self) -> Box<dyn Read> {
        self.content
    }

    pub fn bytes(self) -> Result<Vec<u8>, Fault> {
        self.check_size()?;
        limits::read_all(self.content)
    }

    /// Like [`Input::bytes`], but a plain file may have any size, since only its pages in use take memory.
    pub fn mapped(self) -> Result<Bytes, Fault> {
        let Some(mut file) = self.plain else { return Ok(self.bytes()?.into()) };
        file.rewind()?;
        Ok(Bytes::of_file(&file)?)
    }

    /// Whatever the encoding.
    pub fn text(self) -> Result<String, Fault> {
        self.check_size()?;
        let mut content = decode(self.content).take(limits::BYTES + 1);
        let text = io::read_to_string(&mut content);
        // First, since the limit may have cut a character in two.
        limits::check_bytes(limits::BYTES + 1 - content.limit())?;
        let text = text?;
        self.garbled_line.set(text.find(REPLACEMENT_CHARACTER).map(|at| text[..at].matches('\n').count() + 1));
        Ok(text)
    }

    fn check_size(&self) -> Result<(), Fault> {
        let Some(file) = &self.plain else { return Ok(()) };
        limits::check_bytes(file.metadata()?.len())
    }

    /// Calls `visit` with each line, whatever the encoding, without its ending and its trailing spaces.
    pub fn lines(self, mut visit: impl FnMut(&str) -> Result<(), Fault>) -> Result<(), Fault> {
        let (mut text, mut line) = (BufReader::with_capacity(1 << 16, decode(self.content)), String::new());
        for number in 1.. {
            let mut bounded = text.by_ref().take(limits::LINE_BYTES + 1);
            let read = bounded.read_line(&mut line);
            if bounded.limit() == 0 {
                let limit = limits::LINE_BYTES >> 20;
                return Err(Fault::Refused(format!("a line is longer than the limit of {limit} MiB: leave it out")));
            }
            if read? == 0 {
                break;
            }
            if self.garbled_line.get().is_none() && line.contains(REPLACEMENT_CHARACTER) {
                self.garbled_line.set(Some(number));
            }
            if !line.ends_with('\n') && self.cut.get() {
                return Err(Fault::Cut);
            }
            // Old Macs end a line with a carriage return alone.
            for part in line.trim_end().split('\r') {
                visit(part.trim_end())?;
            }
            line.clear();
        }
        Ok(())
    }
}

/// Ends where a cut stream does, and says so in `cut`.
struct Gunzip {
    decoder: MultiGzDecoder<Take<Box<dyn Read>>>,
    unpacked: u64,
    cut: Rc<Cell<bool>>,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = match self.decoder.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.cut.set(true);
                0
            }
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidData) => {
                return Err(io::Error::other(Fault::damaged(error.to_string())));
            }
            outcome => outcome?,
        };
        self.unpacked += read as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        limits::check_expansion(packed, self.unpacked, limits::GZIP_EXPANSION).map_err(io::Error::other)?;
        Ok(read)
    }
}
