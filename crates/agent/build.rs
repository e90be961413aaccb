//! Compiles each folder of `java/` and lists its class files in a constant of the folder's name.
//!
//! Without a JDK the lists are empty, and the features that need them say so.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The files and folders in `folder`, in a fixed order.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    paths
}

/// A working compiler, and its way to target Java 8.
fn find_compiler() -> Option<(PathBuf, &'static [&'static str])> {
    let in_home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/javac"));
    in_home.into_iter().chain(["javac".into()]).find_map(|javac| {
        let output = Command::new(&javac).arg("-version").output().ok().filter(|output| output.status.success())?;
        let is_8 = String::from_utf8_lossy(&output.stderr).contains("javac 1.8");
        Some((javac, if is_8 { &[][..] } else { &["--release", "8"] }))
    })
}

fn main() {
    println!("cargo::rerun-if-changed=java");
    println!("cargo::rerun-if-env-changed=JAVA_HOME");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = find_compiler();
    if compiler.is_none() {
        println!("cargo::warning=no javac was found, so the features that rewrite Java classes will not work");
    }
    let mut constants = String::new();
    for folder in entries(Path::new("java")) {
        let name = folder.file_name().expect("an entry has a name").to_string_lossy();
        let classes = out.join("classes").join(&*name);
        let _ = fs::remove_dir_all(&classes);
        if let Some((javac, target)) = &compiler {
            fs::create_dir_all(&classes).expect("OUT_DIR is writable");
            let mut command = Command::new(javac);
            command.args(*target).args(["-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-nowarn", "-d"]);
            let status = command.arg(&classes).args(entries(&folder)).status().expect("javac can be run");
            assert!(status.success(), "{} did not compile", folder.display());
        }
        let files = entries(&classes.join("java/lang"));
        let files: String = files.iter().map(|file| format!("include_bytes!({file:?}),")).collect();
        writeln!(constants, "pub const {}: &[&[u8]] = &[{files}];", name.to_uppercase()).expect("a string grows");
    }
    fs::write(out.join("helpers.rs"), constants).expect("OUT_DIR is writable");
}
