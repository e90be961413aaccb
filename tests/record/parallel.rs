//! OpenMP, MPI and NUMA.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::data::{findings, variable};
use crate::programs::{build, succeed, text, tool, words};
use crate::run::{ASCRIBE, Recorder, alone, record, turn};

fn teams() -> String {
    build("teams", "cc -O2 -g -Wall -Wextra -Werror -fopenmp programs/teams.c")
}

/// The share of an activity in one row of the report's table of work and waiting.
fn share(report: &Value, table: &str, name: &str, activity: &str) -> f64 {
    let parallel = &report["parallel"];
    let column = parallel["activities"].as_array().unwrap().iter().position(|it| it == activity).unwrap();
    let row = parallel[table]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("{parallel}"));
    row["values"][column].as_f64().unwrap() / row["total"].as_f64().unwrap()
}

#[test]
fn workers_carry_their_regions_path_and_sharing_is_found() {
    let _alone = alone();
    let spinning = words(&["env", "OMP_WAIT_POLICY=active"]);
    let profile = Recorder::new("-e data").under(&spinning).run(&words(&[&teams(), "all"])).profile;
    for region in ["relax", "count", "lopsided"] {
        let outlined = format!("{region}._omp_fn.0");
        profile.stacks("--metric cpu").with(&[&outlined]).assert_share(&["main", region, &outlined], 0.97);
    }
    let report = profile.json("");
    assert!(share(&report, "regions", "lopsided._omp_fn.0", "barrier") > 0.15, "{}", profile.text());
    assert!(share(&report, "regions", "lopsided._omp_fn.0", "work") > 0.15);

    let (serial, shared) = (findings(&report, "serial-initialisation"), findings(&report, "shared-line"));
    assert!(
        serial.len() == 1 && serial[0].contains("`field` is initialised by one thread, in initialise"),
        "{serial:?}"
    );
    assert!(shared.len() == 1 && shared[0].contains("`counters`") && shared[0].contains("false sharing"), "{shared:?}");
    let field = variable(&report, "field");
    assert_eq!(field["first_touch"]["threads"].as_array().unwrap().len(), 1);
    for (half, thread) in field["threads"].as_array().unwrap().iter().enumerate() {
        let own: f64 = thread["parts"].as_array().unwrap()[32 * half..][..32].iter().filter_map(Value::as_f64).sum();
        assert!(own > 0.9 * thread["total"].as_f64().unwrap(), "{thread}");
    }

    let report = record("-e data", &words(&[&teams(), "parallel", "0.5"])).profile.json("");
    assert_eq!([findings(&report, "serial-initialisation"), findings(&report, "shared-line")].concat(), [""; 0]);
}

#[test]
fn ranks_merge_and_their_job_prints_one_summary() {
    let _alone = alone();
    let program = build("ranks", "mpicc -O2 -g -Wall -Wextra -Werror programs/ranks.c");
    let mpirun = "mpirun --allow-run-as-root --oversubscribe -n 2 --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo";
    let mpirun = words(&mpirun.split(' ').collect::<Vec<_>>());
    let recorded = Recorder::new("-e data -i 2ms").under(&mpirun).run(std::slice::from_ref(&program));
    assert_eq!(recorded.stderr.matches("saved; see more").count(), 1, "{}", recorded.stderr);
    assert!(recorded.stderr.contains("halo") && !recorded.stderr.contains("still"), "{}", recorded.stderr);
    let ranks = &variable(&recorded.profile.json(""), "halo")["ranks"];
    assert!(ranks["ranks"] == 2 && ranks["costliest"] == 0, "{ranks}");
    assert!((2.0..4.5).contains(&(ranks["most"].as_f64().unwrap() / ranks["least"].as_f64().unwrap())), "{ranks}");

    let report = Recorder::new("-i 2ms").under(&mpirun).run(&[program]).profile.json("");
    assert!(share(&report, "ranks", "1", "mpi") > share(&report, "ranks", "0", "mpi") + 0.1, "{}", report["parallel"]);
    let uneven = findings(&report, "imbalance");
    assert!(uneven.len() == 1 && uneven[0].contains("2 ranks: rank 0 works"), "{}", report["parallel"]);
}

#[test]
fn recording_srun_warns_that_it_sees_only_the_launcher() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let srun = directory.path().join("srun");
    std::os::unix::fs::symlink("/bin/sh", &srun).unwrap();
    let recorded = record("", &words(&[&text(srun), "-c", ":"]));
    assert!(recorded.stderr.contains("sees only the launcher"), "{}", recorded.stderr);
    assert!(recorded.profile.diagnostic("launcher").is_some());
}

/// An initial file system with `programs` in its root, and their libraries.
fn pack(directory: &Path, programs: &[(&str, &str)], commands: &str) -> String {
    let root = directory.join("root");
    fs::create_dir(&root).unwrap();
    fs::write(root.join("commands"), commands).unwrap();
    for (name, program) in programs {
        fs::copy(program, root.join(name)).unwrap();
        for library in succeed(Command::new("ldd").arg(program)).split_whitespace().filter(|word| word.starts_with('/'))
        {
            let copy = root.join(&library[1..]);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(library, copy).unwrap();
        }
    }
    succeed(
        Command::new("sh")
            .args(["-c", "strip ascribe && find . | cpio -o -H newc --quiet > ../initrd"])
            .current_dir(root),
    );
    text(directory.join("initrd"))
}

#[test]
fn serial_initialisation_leaves_half_the_accesses_remote_on_two_real_nodes() {
    let (_alone, directory) = (alone(), tempfile::tempdir().unwrap());
    let init = build("guest", "cc -O2 -Wall -Wextra -Werror programs/guest.c");
    let commands = "/ascribe record -q -e data -i 10ms --engine perf --label how=serial -o /runs/a -- /teams serial 0.6\n\
                    /ascribe record -q -e data -i 10ms --engine perf --label how=parallel -o /runs/b -- /teams parallel 0.6\n\
                    /ascribe export /runs --format collapsed --by label:how,locality --where data=field --focus relax\n";
    let initrd = pack(directory.path(), &[("init", &init), ("ascribe", ASCRIBE), ("teams", &teams())], commands);
    let machine = "300 qemu-system-x86_64 -accel tcg -m 512 -smp 2,sockets=2 -nodefaults -display none -serial stdio -no-reboot \
                   -object memory-backend-ram,id=a,size=256M -numa node,cpus=0,memdev=a \
                   -object memory-backend-ram,id=b,size=256M -numa node,cpus=1,memdev=b";
    let kernel_flags =
        "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests numa_balancing=disable OMP_PROC_BIND=true";
    let files = ["-kernel", &tool("guests/vmlinuz-bookworm-cloud-amd64"), "-initrd", &initrd, "-append", kernel_flags];
    let console = succeed(Command::new("timeout").args(machine.split_whitespace()).args(files));
    let remote_share = |how: &str| {
        let [local, remote] = ["local", "remote"].map(|locality| {
            let value = console.lines().find_map(|line| line.strip_prefix(&format!("{how};{locality} ")));
            value.map_or(0.0, |value| value.trim().parse::<f64>().unwrap())
        });
        remote / (local + remote)
    };
    let [serial, parallel] = ["serial", "parallel"].map(remote_share);
    crate::run::announce(&format!("remote after serial initialisation {serial:.3}, after parallel {parallel:.3}\n"));
    assert!(serial >= 0.35 && parallel <= 0.02, "{console}");
}
