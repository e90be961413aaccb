//! `record -p`

use std::fs;

use ascribe_linux::proc;

use crate::profile::assert_near;
use crate::programs::{java, jdks, trap, words};
use crate::run::{
    Recorded, Recorder, Running, after, command, eventually, in_docker_with_perf, only_child, signal,
    skipped_without_root, turn, without_perf,
};

fn attach(pid: u32, flags: &str) -> Recorded {
    Recorder::new(&format!("-p {pid} {flags}")).run(&[])
}

fn assert_service(recorded: &Recorded) {
    recorded.profile.stacks("--thread ^work").assert_share(&["java.lang.Thread.run", "Service.round"], 0.97);
}

fn thread_names(pid: u32) -> String {
    proc::threads(pid)
        .iter()
        .filter_map(|tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/comm")).ok())
        .collect()
}

#[test]
fn a_native_process_gets_no_signal_and_ctrl_c_saves() {
    let _turn = turn();
    let server = Running::ready(&mut command(&trap("serve")));
    let timed = attach(server.pid(), "-d 1s");
    timed.profile.stacks("").assert_share(&["_start", "main", "serve", "burn"], 0.95);
    assert_near(timed.profile.quality("covered"), 1.0, 0.1);

    let refused = Recorder::new(&format!("-p {} -e alloc", server.pid())).try_run(&[]);
    assert!(refused.code == Some(1) && refused.stderr.contains("JVM"), "{}", refused.stderr);

    let recorder = Recorder::new(&format!("-q -p {}", server.pid()));
    let open_ended = Running::start(&mut recorder.command(&[]));
    eventually("it has samples", || recorder.profile().samples_so_far() > 0);
    signal(open_ended.pid(), libc::SIGINT);
    assert!(open_ended.finish().1.success());
    assert_eq!((&*recorder.profile().status(), &*server.finish().0), ("complete", "0 signals\n"));
}

#[test]
fn a_process_whose_main_thread_has_left() {
    let _turn = turn();
    let server = Running::ready(&mut command(&trap("leaderless")));
    let status = format!("/proc/{}/status", server.pid());
    eventually("the main thread has left", || fs::read_to_string(&status).unwrap().contains("zombie"));
    attach(server.pid(), "-d 500ms").profile.stacks("").assert_share(&["serve_alone", "serve", "burn"], 0.95);
}

#[test]
fn coarse_inlining_is_reported_and_recompiling_mends_it() {
    let _turn = turn();
    for version in jdks(&[8, 17, 25]) {
        let service = Running::ready(&mut command(&java(version, "Service")));
        let coarse = attach(service.pid(), "-d 500ms");
        assert_service(&coarse);
        assert!(coarse.stderr.contains("--recompile"), "{}", coarse.stderr);
        // Nearly all of this loop's cost is its callee's, and none may show as its own.
        let guessed = coarse.profile.stacks("--focus Bias.loopFirst");
        assert!(guessed.ending_in("Bias.loopFirst") < 0.1 * guessed.total(), "JDK {version}: {guessed:?}");
        let listed = coarse.profile.json("")["inlined"].to_string();
        assert!(guessed.share(&["[inlined code]"]) == 0.0 || listed.contains("Bias.first"), "{listed}");

        let exact = attach(service.pid(), "-d 500ms --recompile");
        exact.profile.stacks("--focus Bias.loopFirst").assert_share(&["Bias.first", "Bias.mix"], 0.85);
        assert!(
            exact.profile.stacks("").share(&["[inlined code]"]) == 0.0
                && exact.profile.diagnostic("recompiled").is_some()
        );
        assert_eq!(exact.profile.diagnostic("coarse-inlining"), None);
        eventually("the agent's thread has ended", || !thread_names(service.pid()).contains("ascribe"));
        assert!(service.finish().1.success());
    }
}

#[test]
fn only_what_is_allocated_after_the_attach_counts() {
    let _turn = turn();
    let service = Running::ready(&mut command(&java(21, "Service")));
    let recorded = attach(service.pid(), "-d 1s -e alloc,wall,lock --alloc-interval 64k");
    let allocated = recorded.profile.stacks("--by class,code");
    allocated.assert_share(&["byte[]", "java.lang.Thread.run", "Service.allocate"], 0.9);
    assert!(allocated.total() / recorded.profile.json("")["elapsed"].as_f64().unwrap() < 1.0, "over 1 GB/s");
    assert_eq!(recorded.profile.stacks("--metric wall --thread pooled").total(), 0.0);
    assert_near(recorded.profile.stacks("--metric wall --thread pooled --idle").total(), 1e9, 0.2);
}

#[test]
fn two_thousand_threads_under_a_file_limit_and_dockers_filter() {
    let _turn = turn();
    let service = Running::ready(&mut command(&java(17, "Service 2000")));
    let limits = [in_docker_with_perf(), after("ulimit -n 1024")].concat();
    let recorded = Recorder::new(&format!("-p {} -d 2s -e cpu,wall", service.pid())).under(&limits).run(&[]);
    assert_service(&recorded);
    recorded
        .profile
        .stacks("--metric wall --thread parked")
        .assert_share(&["java.util.concurrent.locks.LockSupport.park"], 0.98);
}

#[test]
fn the_agent_is_brought_in_for_deep_stacks_and_where_perf_is_denied() {
    let _turn = turn();
    for version in [8, 25] {
        let service = Running::ready(&mut command(&java(version, "Service 0 3000")));
        attach(service.pid(), "-d 2s --engine perf")
            .profile
            .stacks("--thread ^work --from 1s")
            .assert_share(&["Service.round", "Deep.leftLeaf"], 0.9);
        let denied = Recorder::new(&format!("-p {} -d 1s", service.pid())).under(&without_perf()).run(&[]);
        assert_service(&denied);
        assert!(denied.profile.engine().contains("signal"));
    }
}

#[test]
fn many_attaches_leave_a_busy_jvm_unharmed() {
    let _turn = turn();
    for flags in ["", "-Xrs"] {
        let mut stress = Running::ready(&mut command(&java(17, &format!("{flags} Stress until-told"))));
        for sources in ["cpu", "cpu,wall,alloc,lock"].repeat(4) {
            attach(stress.pid(), &format!("-q -i 100us -d 100ms -e {sources}"));
        }
        stress.tell();
        let (output, status) = stress.finish();
        assert_eq!((output.lines().count(), status.code()), (1, Some(7)), "{output}");
    }
}

#[test]
fn a_jvm_in_a_container_with_a_read_only_root_and_a_noexec_tmp() {
    if skipped_without_root("making namespaces") {
        return;
    }
    let _turn = turn();
    // The checkout may itself lie under /tmp, so it is kept open and bound back.
    let mounts = "cd \"$REPOSITORY\" && exec 8<. 9<\"$TOOLS\" && mount -t tmpfs -o noexec none /tmp && mkdir -p \"$REPOSITORY\" \"$TOOLS\" \
                  && mount -c --rbind /proc/self/fd/8 \"$REPOSITORY\" && mount -c --rbind /proc/self/fd/9 \"$TOOLS\" && mount -o remount,bind,ro /";
    let container = [
        words(&["unshare", "--mount", "--pid", "--net", "--fork", "--kill-child", "--mount-proc"]),
        after(mounts),
        java(21, "Service"),
    ];
    let tools = fs::canonicalize(crate::programs::tool("")).unwrap();
    let service =
        Running::ready(command(&container.concat()).env("REPOSITORY", env!("CARGO_MANIFEST_DIR")).env("TOOLS", tools));
    let recorded = attach(only_child(service.pid()), "-d 1s -e cpu,wall,alloc");
    assert_service(&recorded);
    recorded.profile.stacks("--metric alloc --by thread,code").assert_share(&["work", "Service.allocate"], 0.9);
    recorded
        .profile
        .stacks("--metric wall --by thread,state,code --thread ^main")
        .assert_share(&["main", "io", "Service.main"], 0.9);
}
