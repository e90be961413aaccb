//! The jar that takes ascribe to a cluster: a Spark plugin, and the program that it starts.

use std::io::{self, Read, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const CLASSES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/classes.rs"));

/// False if there was no JDK at the build.
pub fn has_plugin() -> bool {
    !CLASSES.is_empty()
}

/// Nothing is compressed, which spares each executor the time to undo it.
pub fn write(mut program: impl Read, agent: &[u8], out: impl Write + Seek) -> io::Result<()> {
    let (mut jar, stored) =
        (ZipWriter::new(out), SimpleFileOptions::default().compression_method(CompressionMethod::Stored));
    for (name, bytes) in CLASSES {
        jar.start_file(format!("ascribe/{name}"), stored)?;
        jar.write_all(bytes)?;
    }
    jar.start_file("ascribe/agent", stored)?;
    jar.write_all(agent)?;
    jar.start_file("ascribe/ascribe", stored)?;
    io::copy(&mut program, &mut jar)?;
    jar.finish()?.flush()
}
