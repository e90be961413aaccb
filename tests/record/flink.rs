//! Cost per operator, on Flink's MiniCluster.

use std::process::Command;

use crate::profile::{Stacks, sampling_error};
use crate::programs::{in_repository, succeed, tool, words};
use crate::run::{Recorder, Running, alone, command, eventually, record};

fn chains(version: &str, jdk: u32, jobs: &str) -> Vec<String> {
    let classes = format!("{}/flink-{version}-{}", env!("CARGO_TARGET_TMPDIR"), jobs.replace(' ', "-"));
    let class_path = format!("{classes}:{}/*", tool(&format!("flink-{version}")));
    let source = in_repository("tests/truth/flink/Chains.java");
    succeed(Command::new(tool("jdk17/bin/javac")).args(["-proc:none", "-cp", &class_path, "-d", &classes, &source]));
    let java = words(&[&tool(&format!("jdk{jdk}/bin/java")), "-cp", &class_path, "Chains"]);
    java.into_iter().chain(jobs.split(' ').map(String::from)).collect()
}

#[track_caller]
fn assert_one_two_four(stacks: &Stacks, truth: [f64; 3]) {
    let costs =
        ["one #*", "two #*", "four #*"].map(|name| stacks.with(&["job (chain)", name, "Chains$Costly.map"]).total());
    let (total, whole): (f64, f64) = (costs.iter().sum(), truth.iter().sum());
    let is_near =
        |(cost, truth): (&f64, f64)| 100.0 * (cost / total - truth / whole).abs() <= sampling_error(total / 1e6);
    assert!(total > 4e8 && costs.iter().zip(truth).all(is_near), "{stacks:?}");
}

#[test]
fn flink_2_with_branches_state_back_pressure_and_sql() {
    let _alone = alone();
    let recorded = record("-e cpu,wall", &chains("2.1.0", 17, "chain branches state sql"));
    assert_eq!(recorded.profile.diagnostic("flink-hook-failed"), None);
    let spent = Vec::from_iter(recorded.stdout.split_whitespace().filter_map(|word| word.parse::<f64>().ok()));
    let stacks = recorded.profile.stacks("--by operator");
    assert_one_two_four(&stacks, spent.try_into().unwrap());

    let branches = stacks.with(&["job (branches)"]);
    branches.assert_share(&["left #*", "Chains.lambda$branches*"], 0.5);
    branches.assert_share(&["right #*", "Chains$Costly.map"], 0.15);
    for marker in ["[state access]", "[serialization]"] {
        stacks.with(&["job (state)"]).assert_share(&["count #*", marker], 0.01);
    }
    stacks.with(&["job (sql)"]).assert_share(&["Calc[2] #*"], 0.4);
    let waits = recorded.profile.stacks("--by operator --metric wall");
    waits.with(&["job (state)", "task Source*"]).assert_share(&["[back pressure]"], 0.2);
    waits.with(&["job (sql)", "task GroupAggregate*"]).assert_share(&["[no input]"], 0.2);
}

#[test]
fn flink_1_after_an_attach() {
    let _alone = alone();
    let cluster = Running::start(&mut command(&chains("1.20.1", 21, "endless")));
    let is_source = |tid: u32| {
        ascribe_linux::proc::stat(tid).is_some_and(|stat| stat.name.starts_with("Source: ") && stat.kernel_cpu > 0)
    };
    eventually("the job runs", || ascribe_linux::proc::threads(cluster.pid()).into_iter().any(is_source));
    let profile = Recorder::new(&format!("-p {} -d 3s", cluster.pid())).run(&[]).profile;
    assert_one_two_four(&profile.stacks("--by operator"), [1.0, 2.0, 4.0]);
}
