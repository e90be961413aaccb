//! Builds the agent with a nested cargo call and names it after its content.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The soname given to the linker. The zeros are replaced by a hash of the library.
const PLACEHOLDER: &str = "libascribe-agent-0000000000000000.so";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    for input in ["../agent", "../classfile", "../wire"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed=JAVA_HOME");
    let out = PathBuf::from(variable("OUT_DIR"));
    let target = variable("TARGET");
    // The crates that this one depends on refuse other targets, in one line.
    if ["ARCH", "OS", "ENV"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}"))) != ["x86_64", "linux", "gnu"] {
        return;
    }
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--locked", "--lib", "--manifest-path", "../agent/Cargo.toml", "--profile", "agent"])
        .args(["--target", &target, "--target-dir"])
        .arg(out.join("target"))
        // Signal handlers and wrapped functions point into the library, so it must never be unloaded.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete", &format!("-Clink-arg=-Wl,-soname,{PLACEHOLDER}")])
        .arg("-Clink-arg=-Wl,--entry,ascribe_lender_main")
        // The outer build's linter, sanitizer or coverage flags must not reach other people's processes.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the agent did not build");

    let built = out.join("target").join(target).join("agent/libascribe_agent.so");
    let mut library = fs::read(built).expect("cargo wrote the agent");
    let name = format!("libascribe-agent-{:016x}.so", xxhash_rust::xxh3::xxh3_64(&library));
    let soname = library.windows(name.len()).position(|bytes| bytes == PLACEHOLDER.as_bytes());
    library[soname.expect("the agent has a soname")..][..name.len()].copy_from_slice(name.as_bytes());
    fs::write(out.join("agent.so"), library).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=AGENT_NAME={name}");
    build_shim(&out.join("shim.so"));
}

fn build_shim(output: &Path) {
    let status = Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()))
        .args(["-shared", "-nostdlib", "../agent/shim.s", "-o"])
        .arg(output)
        .status()
        .expect("the C compiler, which is Rust's linker, can be run");
    assert!(status.success(), "the allocator's shim did not build");
    let hash = xxhash_rust::xxh3::xxh3_64(&fs::read(output).expect("the compiler wrote the shim"));
    println!("cargo::rustc-env=SHIM_NAME=libascribe-agent-shim-{hash:016x}.so");
}
