//! Large programs that were not written for a profiler.

use std::fs;
use std::process::Command;

use crate::programs::{files_ending, is_thorough, succeed, text, tool, words};
use crate::run::{Recorded, alone, record, turn};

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

/// Their unwind rules lean on a scratch register and on the red zone.
#[test]
fn openssls_hand_written_ciphers() {
    let _turn = turn();
    for algorithm in ["-bytes 16384 -evp aes-256-gcm", "-bytes 16384 sha512"] {
        let command = format!("openssl speed -seconds 1 {algorithm}");
        assert_whole(&record("", &words(&command.split(' ').collect::<Vec<_>>())), 0.97, 300.0);
    }
}

/// They have no unwind tables, and thousands of instructions before their return.
#[test]
fn the_matrix_kernels_of_numpys_openblas() {
    let _turn = turn();
    let script = "import numpy, time
matrices = [numpy.ones((500, 500), kind) for kind in 'fdD']
while time.process_time() < 2:
    for matrix in matrices: matrix @ matrix";
    // A processor with AVX-512 would get kernels that a compiler has made.
    let kernels = if cfg!(target_arch = "x86_64") { "OPENBLAS_CORETYPE=Haswell" } else { "OPENBLAS_CORETYPE=ARMV8" };
    let command = ["env", kernels, "OPENBLAS_NUM_THREADS=1", &tool("venv/bin/python"), "-c", script];
    let in_kernels = record("", &words(&command)).profile.stacks("--focus gemm_kernel");
    assert!(in_kernels.with(&["[truncated]"]).total() < 0.01 * in_kernels.total(), "{in_kernels:?}");
    in_kernels.assert_share(&["dgemm_kernel*"], 0.05);
}
