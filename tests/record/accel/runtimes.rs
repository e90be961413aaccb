//! Java and Python on PoCL.

use std::process::Command;
use std::sync::LazyLock;

use super::{record, row, warnings};
use crate::programs::{in_repository, succeed, tool, words};
use crate::run::{alone, turn};

static CLASSES: LazyLock<String> = LazyLock::new(|| {
    let classes = format!("{}/device-classes", env!("CARGO_TARGET_TMPDIR"));
    let sources = ["examples/Transformer.java", "tests/devices/Tasks.java"].map(in_repository);
    let roots = ["examples", "tests/devices"].map(in_repository).join(":");
    succeed(Command::new(tool("jdk25/bin/javac")).args(["-d", &classes, "-sourcepath", &roots]).args(sources));
    classes
});

fn java(arguments: &[&str]) -> Vec<String> {
    [words(&[&tool("jdk25/bin/java"), "--enable-native-access=ALL-UNNAMED", "-cp", &CLASSES]), words(arguments)]
        .concat()
}

#[test]
fn pyopencl_is_followed_through_its_own_loader() {
    let _turn = turn();
    let recorded = record(&[], &[tool("venv/bin/python"), in_repository("tests/devices/scale.py")]);
    let report = recorded.profile.json("");
    assert_eq!((recorded.stdout.trim(), warnings(&report)), ("128.0", vec![]));
    assert_eq!(row(&report["device"]["kernels"], "name", "twice")["launches"], 7);
    assert_eq!(row(&report["device"]["transfers"], "name", "copy out")["bytes"], 1024);
    recorded.profile.stacks("--metric kernel-time --by line").assert_share(&["scale.<module>:15"], 1.0);
}

#[test]
fn java_commands_have_their_call_paths_and_tornadovms_tasks() {
    let _alone = alone();
    let profile = record(&[], &java(&["Tasks"])).profile;
    let launches = |task: &str| profile.stacks(&format!("--metric launches --where kernel=^{task}$"));
    let (first, second) = (launches("layer.in"), launches("logits.out"));
    assert_eq!([first.total(), second.total()], [3020.0, 6000.0]);
    assert_eq!(first.with(&["Tasks.main", "Tasks.first", "OpenCl.launch"]).total(), 3000.0, "{first:?}");
    assert_eq!(second.with(&["Tasks.main", "Tasks.second", "OpenCl.launch"]).total(), 6000.0, "{second:?}");
    assert_eq!(first.with(&["Tasks.onVirtualThread", "Tasks.afterSleep"]).total(), 20.0, "{first:?}");
    let lines = profile.stacks("--metric launches --by line --focus Tasks.second");
    assert!(lines.0.iter().all(|(_, launches)| *launches == 3000.0), "its two calls have a line each: {lines:?}");

    let graphs = &profile.json("")["device"]["graphs"];
    let (layer, logits) = (row(graphs, "name", "layer"), row(graphs, "name", "logits"));
    assert_eq!([&layer["bytes_in"], &logits["bytes_out"]], [64, 64], "{graphs}");
    assert!(layer["compile"].as_i64().unwrap() > 0 && layer["bytes_out"] == 0);
}

#[test]
fn following_the_findings_cuts_the_transformers_launches_and_transfers() {
    const TOKENS: i64 = 40;

    let _alone = alone();
    let kernels = in_repository("examples/transformer.cl");
    let [plain, tuned] = ["plain", "tuned"].map(|mode| record(&[], &java(&["Transformer", &kernels, mode, "20"])));
    let checksum = |stdout: &str| stdout.split_whitespace().nth(1).unwrap().parse().unwrap();
    crate::profile::assert_near(checksum(&tuned.stdout), checksum(&plain.stdout), 1e-3);
    let [before, after] = [plain, tuned].map(|recorded| recorded.profile.json(""));
    for (metric, from, to) in
        [("launches", 17 * 4 * TOKENS, 5 * 4 * TOKENS), ("transfers", 4 + 36 * TOKENS, 32 + 2 * TOKENS)]
    {
        assert_eq!([&before, &after].map(|report| &row(&report["metrics"], "name", metric)["total"]), [from, to]);
    }
    let rules = |report: &serde_json::Value| report["findings"].to_string();
    for rule in ["unchanged-upload", "round-trip", "wait-after-launch"] {
        assert!(rules(&before).contains(rule) && !rules(&after).contains(rule), "{rule}: {}", rules(&before));
    }
    assert!(rules(&before).contains("17 launches per repeat"), "{}", rules(&before));
}
