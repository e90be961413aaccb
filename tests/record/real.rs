//! Large programs that were not written for a profiler.

use std::fs;
use std::process::Command;

use crate::programs::{files_ending, is_thorough, succeed, text, tool, words};
use crate::run::{Recorded, alone, record, turn};

/// Whole stacks need no stack scanning, since there is none.
fn assert_whole(recorded: &Recorded, least: f64, least_samples: f64) {
    let profile = &recorded.profile;
    assert!(profile.quality("complete") >= least, "{}", profile.collapsed("--focus truncated"));
    assert!(profile.quality("samples") >= least_samples && profile.quality("covered") > 0.9, "{}", recorded.stderr);
}

#[test]
fn javac_on_a_thousand_files() {
    let (_turn, directory) = (alone(), tempfile::tempdir().unwrap());
    succeed(
        Command::new(tool("jdk17/bin/jar")).args(["xf", &tool("commons-math3-sources.jar")]).current_dir(&directory),
    );
    let sources: Vec<String> = files_ending(&directory, ".java").iter().map(text).collect();
    for version in if is_thorough() { &[17, 25][..] } else { &[25] } {
        let javac = words(&[
            &tool(&format!("jdk{version}/bin/javac")),
            "-nowarn",
            "-encoding",
            "UTF-8",
            "-d",
            &text(&directory),
        ]);
        let recorded = record("", &[javac, sources.clone()].concat());
        assert_whole(&recorded, 0.995, 2000.0);
        recorded.profile.stacks("--thread ^main$").assert_share(&["com.sun.tools.javac.Main.main"], 0.95);
    }
}

#[test]
fn stripped_xz() {
    let (_turn, input) = (turn(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&input, &fs::read(tool("jdk17/lib/server/libjvm.so")).unwrap()[..5 << 20]).unwrap();
    let recorded = record("", &words(&["sh", "-c", "xz -c \"$0\" >/dev/null", &text(&input)]));
    assert_whole(&recorded, 0.99, 300.0);
    recorded.profile.stacks("").assert_share(&["lzma_code", "liblzma.so*"], 0.9);
}
