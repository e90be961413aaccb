//! Runs javac, for the build scripts that embed Java classes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The files and folders in `folder`, in a fixed order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    paths
}

/// A working compiler, and its way to target Java 8.
pub struct Compiler(PathBuf, &'static [&'static str]);

impl Compiler {
    pub fn find() -> Option<Self> {
        let in_home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/javac"));
        in_home.into_iter().chain(["javac".into()]).find_map(|javac| {
            let output = Command::new(&javac).arg("-version").output().ok().filter(|output| output.status.success())?;
            let is_8 = String::from_utf8_lossy(&output.stderr).contains("javac 1.8");
            Some(Self(javac, if is_8 { &[] } else { &["--release", "8"] }))
        })
    }

    pub fn compile(&self, sources: &[PathBuf], classes: &Path) {
        fs::create_dir_all(classes).expect("OUT_DIR is writable");
        let mut command = Command::new(&self.0);
        command.args(self.1).args(["-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-nowarn", "-d"]);
        let status = command.arg(classes).args(sources).status().expect("javac can be run");
        assert!(status.success(), "{sources:?} did not compile");
    }
}
