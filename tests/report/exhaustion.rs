//! The reading verbs on a full disk and without memory.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Output;

use crate::fixture::{Fixture, in_checkout, stdout, with_deadline};

fn limited(fixture: &Fixture, limit: &str, words: &str) -> Output {
    let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" {words}");
    with_deadline("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_ascribe")])
        .current_dir(fixture.dir())
        .output()
        .unwrap()
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let fixture = Fixture::split();
    fs::write(fixture.seal("p").dir().join("old"), "precious").unwrap();
    for words in ["export p --format html -o old", "export p --format html -o new", "spark-jar -o old"] {
        let output = limited(&fixture, "-f 1", words);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("left as it was"), "{output:?}");
    }
    assert_eq!(fs::read_to_string(fixture.dir().join("old")).unwrap(), "precious");
    assert_eq!(fs::read_dir(fixture.dir()).unwrap().count(), 2);
}

#[test]
fn an_export_follows_links_and_keeps_modes() {
    let fixture = Fixture::split();
    let (file, link) = (fixture.seal("p").dir().join("file"), fixture.dir().join("link"));
    let expected = fixture.text("export p --format collapsed");
    symlink("file", &link).unwrap();
    fixture.text("export p --format svg -o link");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    fixture.text("export p --format collapsed -o link");
    assert!(link.is_symlink() && fs::metadata(&file).unwrap().permissions().mode() & 0o777 == 0o640);
    assert_eq!(fs::read_to_string(&file).unwrap(), expected);

    assert_eq!(fixture.text("export p --format collapsed -o /dev/stdout"), expected);
    stdout(limited(&fixture, "-c 0", "export p --format collapsed -o /dev/stdout > redirected"));
    assert_eq!(fs::read_to_string(fixture.dir().join("redirected")).unwrap(), expected);
}

#[test]
fn a_report_says_when_memory_runs_out() {
    let fixture = Fixture::new();
    let words = format!("report {}", in_checkout("tests/report/released/0.1.0/spark").display());
    let limits = || (256..1 << 18).step_by(256).map(|kibibytes| format!("-d {kibibytes}"));
    let starts = |limit: &String| limited(&fixture, limit, "--version").status.success();
    let runs = limits().skip_while(|limit| !starts(limit)).map(|limit| limited(&fixture, &limit, &words));
    let failures = Vec::from_iter(runs.take_while(|output| !output.status.success()));
    assert!(failures.len() > 3);
    for output in failures {
        assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"ascribe: out of memory"), "{output:?}");
    }
}
