//! A file's content, unpacked if it is gzipped, in the shape that its format wants.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, Cursor, ErrorKind, Read, Take};
use std::path::Path;
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use super::unicode::to_utf8;
use super::{Fault, limits};

/// Room for a few lines of the deepest stacks.
const HEAD_BYTES: u64 = 4 << 20;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];

/// The start of a file's content.
pub(super) struct Head {
    /// Whatever the encoding.
    pub text: String,
}

pub(super) struct Input {
    content: Box<dyn Read>,
    cut: Rc<Cell<bool>>,
}

/// The first `len` bytes, and all of them.
fn peek(mut reader: impl Read + 'static, len: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(len).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

impl Input {
    pub fn open(path: &Path) -> Result<(Self, Head), Fault> {
        let ((magic, mut content), cut) = (peek(File::open(path)?, 3)?, Rc::<Cell<bool>>::default());
        if magic == GZIP_MAGIC {
            let decoder = MultiGzDecoder::new(content.take(u64::MAX));
            content = Box::new(Gunzip { decoder, unpacked: 0, cut: cut.clone() });
        }
        let (bytes, content) = peek(content, HEAD_BYTES)?;
        let mut text = Vec::new();
        to_utf8(&bytes[..])?.read_to_end(&mut text)?;
        Ok((Self { content, cut }, Head { text: String::from_utf8_lossy(&text).into_owned() }))
    }

    /// Set once the compressed stream has been found to end too soon.
    pub fn cut(&self) -> Rc<Cell<bool>> {
        self.cut.clone()
    }

    /// Calls `visit` with each line, whatever the encoding, without its ending and its trailing spaces.
    pub fn lines(self, mut visit: impl FnMut(&str) -> Result<(), Fault>) -> Result<(), Fault> {
        let (mut text, mut line) = (to_utf8(self.content)?, Vec::new());
        while text.by_ref().take(limits::LINE_BYTES + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() as u64 > limits::LINE_BYTES {
                let limit = limits::LINE_BYTES >> 20;
                return Err(Fault::Refused(format!("a line is longer than the limit of {limit} MiB: leave it out")));
            }
            if !line.ends_with(b"\n") && self.cut.get() {
                return Err(Fault::Cut);
            }
            // Old Macs end a line with a carriage return alone.
            String::from_utf8_lossy(&line).trim_end().split('\r').try_for_each(|line| visit(line.trim_end()))?;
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
