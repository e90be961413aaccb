//! Seeded fuzzing of the importers: whatever is done to a file, reading it ends, without a panic.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{fs, thread};

use ascribe_query::{Detail, Loader, Query};
use ascribe_report::{Options, Report};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::fixture::{DEADLINE, Fixture, corpus};

const FOLDERS: [&str; 7] = ["jfr", "pprof", "collapsed", "perf-script", "perf-data", "speedscope", "chrome-trace"];
const EDGES: [&[u8]; 8] =
    [&[0; 8], &[0xff; 10], &[0xff, 0xff, 0xff, 0x7f], &[0x80], b"-1", b"1e308", b"99999999999999999999", b"\n"];

/// Unpacked, or a change would only break the checksum.
fn seeds(corpus: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> =
        FOLDERS.iter().flat_map(|it| fs::read_dir(corpus.join(it)).unwrap()).map(|it| it.unwrap().path()).collect();
    paths.sort();
    let seed = |path: PathBuf| {
        let (bytes, mut unpacked) = (fs::read(&path).unwrap(), Vec::new());
        let is_packed = flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).is_ok();
        (path, if is_packed { unpacked } else { bytes })
    };
    paths.into_iter().map(seed).collect()
}

/// The error or the warnings, after going all the way to a report.
fn read(file: &Path, bytes: &[u8]) -> Result<Vec<String>, String> {
    fs::write(file, bytes).unwrap();
    let (file, (sender, outcome)) = (file.to_owned(), mpsc::channel());
    thread::spawn(move || sender.send(report(&file)));
    outcome.recv_timeout(DEADLINE).expect("reading ends, without a panic")
}

fn report(file: &Path) -> Result<Vec<String>, String> {
    let (mut loader, mut loaded) = (Loader::new(0, Detail::Events), Ok(()));
    let imported = ascribe_formats::import(file, &mut |batch| {
        loaded = loader.add(batch);
        loaded.is_ok()
    });
    imported.map_err(|error| error.to_string())?;
    let profile = loaded.and_then(|()| loader.finish()).map_err(|error| error.to_string())?;
    Report::new(&profile, &Query::default(), &Options { top: 3, min_share: None, callers: None }).unwrap();
    Ok(profile.diagnostics.into_iter().map(|diagnostic| diagnostic.code).collect())
}

fn overwrite(bytes: &mut [u8], other: &[u8]) {
    let length = bytes.len().min(other.len());
    bytes[..length].copy_from_slice(&other[..length]);
}

#[test]
fn mutated_files_never_panic() {
    let Some(corpus) = corpus() else { return };
    let (fixture, mut random) = (Fixture::new(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let mut below = |limit: usize| random.next_u64() as usize % limit;
    let effort: usize = if std::env::var_os("ASCRIBE_THOROUGH").is_some() { 40 } else { 1 };
    for (path, seed) in seeds(&corpus) {
        for round in 0..effort * (500_000 / seed.len()).clamp(2, 40) {
            let mut bytes = seed.clone();
            for _ in 0..=below(4) {
                // Headers and trailers say most about the rest.
                let near = below(bytes.len().min(2000));
                let at = [near, bytes.len() - 1 - near, below(bytes.len())][below(3)];
                let (edge, from) = (EDGES[below(EDGES.len())], below(bytes.len()));
                match below(4) {
                    0 => bytes[at] ^= 1 << below(8),
                    1 => overwrite(&mut bytes[at..], edge),
                    2 => _ = bytes.splice(at..at, edge.iter().copied()),
                    _ => overwrite(&mut bytes[at..], &seed[from.min(seed.len())..seed.len().min(from + 24)]),
                }
            }
            let outcome = std::panic::catch_unwind(|| read(&fixture.dir().join("file"), &bytes));
            assert!(outcome.is_ok(), "{} in round {round}", path.display());
        }
    }
}

#[test]
fn a_cut_file_or_a_zeroed_size_ends_with_a_message() {
    let (Some(corpus), fixture) = (corpus(), Fixture::new()) else { return };
    let file = fixture.dir().join("file");
    let is_told = |bytes: &[u8]| read(&file, bytes).map_or(true, |codes| codes.iter().any(|code| code == "cut"));
    for (path, seed) in seeds(&corpus) {
        // The words of its header that hold a size or an offset.
        let words: &[usize] = match &seed[..8] {
            [b'F', b'L', b'R', ..] => &[1, 2, 3],
            b"PERFILE2" if seed[8] != 16 => &[2, 3, 4, 5, 6],
            b"PERFILE2" => &[2],
            // Text has no mark at its end.
            _ if path.to_string_lossy().contains(".txt") => continue,
            _ => &[],
        };
        // Inside a word, since a Chrome trace may end after any event.
        let end = (seed.len() / 2..).find(|&end| seed[end - 1].is_ascii_alphabetic()).unwrap();
        assert!(is_told(&seed[..end]), "{} cut", path.display());
        for word in words.iter().filter(|_| seed.len() < 360_000) {
            let mut bytes = seed.clone();
            bytes[word * 8..][..8].fill(0);
            assert!(is_told(&bytes), "{} without word {word}", path.display());
        }
    }
}
