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
    let [arch, os, libc] = ["ARCH", "OS", "ENV"].map(|part| variable(&format!("CARGO_CFG_TARGET_{part}")));
    let (assembly, loader) = (Path::new("../agent/src/arch").join(arch), Path::new("../agent/loader"));
    // The crates that this one depends on refuse other targets, in one line.
    if !assembly.exists() || os != "linux" {
        return;
    }
    let compiler =
        env::var(format!("CC_{}", target.replace('-', "_"))).or(env::var("RUSTC_LINKER")).unwrap_or("cc".into());
    let flags = if libc == "musl" { flags_for_musl(&target, &compiler, &out) } else { Vec::new() };
    // What the linter checks is never run.
    let mut library = if cfg!(clippy) { PLACEHOLDER.into() } else { build_agent(&target, &flags, &out) };
    let name = format!("libascribe-agent-{:016x}.so", xxhash_rust::xxh3::xxh3_64(&library));
    let soname = library.windows(name.len()).position(|bytes| bytes == PLACEHOLDER.as_bytes());
    library[soname.expect("the agent has a soname")..][..name.len()].copy_from_slice(name.as_bytes());
    fs::write(out.join("agent.so"), library).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=AGENT_NAME={name}");
    build_library(&compiler, "shim", &[assembly.join("shim.s")], &out);
    let mut sources = ["exec.c", "jvm.c", "python.c", "symbols.c"].map(|file| loader.join(file)).to_vec();
    sources.push(assembly.join("loader.s"));
    build_library(&compiler, "loader", &sources, &out);
}

fn build_agent(target: &str, flags: &[String], out: &Path) -> Vec<u8> {
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--locked", "--lib", "--manifest-path", "../agent/Cargo.toml", "--profile", "agent"])
        .args(["--target", target, "--target-dir"])
        .arg(out.join("target"))
        // Signal handlers and wrapped functions point into the library, so it must never be unloaded.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete", &format!("-Clink-arg=-Wl,-soname,{PLACEHOLDER}")])
        .arg("-Clink-arg=-Wl,--entry,ascribe_memfd_helper_main")
        // The outer build's linter, sanitizer or coverage flags must not reach other people's processes.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the agent did not build");

    let built = out.join("target").join(target).join("agent/libascribe_agent.so");
    fs::read(built).expect("cargo wrote the agent")
}

/// The agent shares the program's libc, although ascribe itself is static. Alpine has no libgcc_s, so the unwinder that
/// comes with Rust is linked in under that name.
fn flags_for_musl(target: &str, linker: &str, out: &Path) -> Vec<String> {
    let printed = Command::new(variable("RUSTC")).args(["--print", "target-libdir", "--target", target]).output();
    let libraries = String::from_utf8(printed.expect("rustc can be run").stdout).expect("the path is text");
    let unwinder = Path::new(libraries.trim()).join("self-contained/libunwind.a");
    if unwinder.exists() {
        fs::copy(unwinder, out.join("libgcc_s.a")).expect("OUT_DIR is writable");
    }
    vec!["-Ctarget-feature=-crt-static".into(), format!("-Clinker={linker}"), format!("-Lnative={}", out.display())]
}

/// A library that needs no other, not even libc.
fn build_library(compiler: &str, name: &str, sources: &[PathBuf], out: &Path) {
    let output = out.join(format!("{name}.so"));
    let status = Command::new(compiler)
        .args(["-shared", "-nostdlib", "-fPIC", "-O2", "-ffreestanding", "-fno-stack-protector", "-fvisibility=hidden"])
        .args(["-U_FORTIFY_SOURCE", "-Wl,-z,lazy"])
        .args(sources)
        .arg("-o")
        .arg(&output)
        .status()
        .expect("the C compiler, which is Rust's linker, can be run");
    assert!(status.success(), "the {name} did not build");
    let hash = xxhash_rust::xxh3::xxh3_64(&fs::read(output).expect("the compiler wrote the library"));
    println!("cargo::rustc-env={}_NAME=libascribe-agent-{name}-{hash:016x}.so", name.to_uppercase());
}
