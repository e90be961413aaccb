//! Finds the JDKs, and builds the test programs once for each run.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::deadline::Finish;

pub const JDKS: [u32; 5] = [8, 11, 17, 21, 25];

/// Whether to run every case on every version, which takes several times as long.
pub fn is_thorough() -> bool {
    std::env::var_os("ASCRIBE_THOROUGH").is_some()
}

/// The JDKs for a case: `usual`, or all of [`JDKS`] in a thorough run, or those that `scripts/check-jdks` names.
pub fn jdks(usual: &[u32]) -> Vec<u32> {
    match std::env::var("ASCRIBE_JDKS") {
        Ok(named) => named.split_whitespace().map(|version| version.parse().unwrap()).collect(),
        Err(_) => if is_thorough() { &JDKS } else { usual }.to_vec(),
    }
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().into()
}

pub fn in_repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn tool(path: &str) -> String {
    let path = in_repository(&format!(".tools/{path}"));
    assert!(Path::new(&path).exists(), "{path} is missing: run scripts/setup");
    path
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.finish();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn files_ending(directory: impl AsRef<Path>, suffix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let found = |path: PathBuf| if path.is_dir() { files_ending(&path, suffix) } else { vec![path] };
    entries.flat_map(found).filter(|path| text(path).ends_with(suffix)).collect()
}

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("record-programs");
    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    directory
});

pub static CLASSES: LazyLock<String> = LazyLock::new(|| {
    let sources = ["tests/truth", "tests/programs", "crates/tags/java"]
        .map(|directory| files_ending(in_repository(directory), ".java"));
    let sources = sources.concat().into_iter().filter(|source| !text(source).contains("/truth/flink/"));
    succeed(Command::new(tool("jdk8/bin/javac")).arg("-d").arg(&*BUILT).args(sources));
    text(&*BUILT)
});

/// `java FLAGS.. CLASS ARGUMENTS..`, with `words` split at spaces.
pub fn java(version: u32, words: &str) -> Vec<String> {
    let launcher = [tool(&format!("jdk{version}/bin/java")), "-cp".into(), CLASSES.clone()];
    launcher.into_iter().chain(words.split_whitespace().map(String::from)).collect()
}

/// Runs `compiler`, whose words that name sources are relative to tests/, unless `name` has been built already.
pub fn build(name: &str, compiler: &str) -> String {
    static DONE: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    let (output, mut done) = (text(BUILT.join(name)), DONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
    if !done.contains(name) {
        let mut words = compiler.split_whitespace();
        succeed(
            Command::new(words.next().unwrap()).args(words).args(["-o", &output]).current_dir(in_repository("tests")),
        );
        done.insert(name.into());
    }
    output
}

/// One of the programs in traps.c, with its argument.
pub fn trap(words: &str) -> Vec<String> {
    let program = build("traps", "cc -O2 -g -Wall -Wextra -Werror programs/traps.c -pthread");
    [program].into_iter().chain(words.split_whitespace().map(String::from)).collect()
}

pub fn split() -> Vec<String> {
    vec![build("split", "cc -O2 -g truth/split.c -pthread")]
}

pub fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}
