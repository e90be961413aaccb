//! Builds the programs in tests/programs, and makes the commands that run them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::target::Target;

pub const JDKS: [u32; 5] = [8, 11, 17, 21, 25];

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs")
}

fn output_directory() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agent-programs");
    fs::create_dir_all(&directory).unwrap();
    directory
}

fn build(command: &mut Command) {
    let ending = Target::start(command).end();
    assert!(ending.status.success(), "{command:?}: {}", ending.errors.join("\n"));
}

pub fn jdk_tool(jdk: u32, name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../.tools/jdk{jdk}/bin/{name}"));
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing: run scripts/setup", path.display()))
}

pub fn classes() -> &'static Path {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let files = fs::read_dir(sources()).unwrap().map(|entry| entry.unwrap().path());
        let java = files.filter(|path| path.extension().is_some_and(|extension| extension == "java"));
        build(Command::new(jdk_tool(8, "javac")).args(["-Xlint", "-Werror", "-d"]).arg(output_directory()).args(java));
        output_directory()
    })
}

/// `arguments` are JVM options, a class and its arguments, separated by spaces.
pub fn java(jdk: u32, arguments: &str) -> Command {
    let mut command = Command::new(jdk_tool(jdk, "java"));
    command.args(["-Xmx256m", "-cp"]).arg(classes()).args(arguments.split_whitespace());
    command
}

/// The collectors of a JDK from 11 on, as options for `java`.
pub fn collectors(jdk: u32) -> Vec<String> {
    let mut names = vec!["SerialGC", "ParallelGC", "G1GC", "ZGC"];
    if jdk >= 17 {
        names.push("ShenandoahGC");
    }
    if jdk == 21 {
        names.push("ZGC -XX:+ZGenerational");
    }
    if jdk == 25 {
        names.push("G1GC -XX:+UseCompactObjectHeaders");
    }
    names.iter().map(|name| format!("-XX:+UnlockExperimentalVMOptions -XX:+Use{name}")).collect()
}

pub fn compile(compiler: &str, source: &str, name: &str, options: &[&str]) -> PathBuf {
    let program = output_directory().join(name);
    let warnings = ["-O1", "-Wall", "-Werror", "-pthread"];
    build(Command::new(compiler).args(warnings).args(options).arg(sources().join(source)).arg("-o").arg(&program));
    program
}

pub fn native(mode: &str) -> Command {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let mut command = Command::new(PROGRAM.get_or_init(|| compile("cc", "native.c", "native", &[])));
    command.arg(mode);
    command
}
