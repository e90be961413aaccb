//! Compiles each folder of `java/` and lists its class files in a constant of the folder's name.
//!
//! Without a JDK the lists are empty, and the features that need them say so.

mod javac;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use javac::{Compiler, entries};

fn main() {
    println!("cargo::rerun-if-changed=java");
    println!("cargo::rerun-if-env-changed=JAVA_HOME");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = Compiler::find();
    if compiler.is_none() {
        println!("cargo::warning=no javac was found, so the features that rewrite Java classes will not work");
    }
    let mut constants = String::new();
    for folder in entries(Path::new("java")) {
        let name = folder.file_name().expect("an entry has a name").to_string_lossy();
        let classes = out.join("classes").join(&*name);
        let _ = fs::remove_dir_all(&classes);
        if let Some(compiler) = &compiler {
            compiler.compile(&entries(&folder), &classes);
        }
        let files = entries(&classes.join("java/lang"));
        let files: String = files.iter().map(|file| format!("include_bytes!({file:?}),")).collect();
        writeln!(constants, "pub const {}: &[&[u8]] = &[{files}];", name.to_uppercase()).expect("a string grows");
    }
    fs::write(out.join("helpers.rs"), constants).expect("OUT_DIR is writable");
}
