//! Tries what a recording would try, and says how to get what is missing.

use std::process::{Command, Stdio};

use ascribe_attach::{Config, Listener};
use ascribe_linux::bpf::StackCopier;
use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::perf::{Counter, Event, EventSpec, Rate, Start};
use ascribe_linux::proc::{self, KernelSymbols, ThreadFiles};
use ascribe_linux::reach::{self, Reach};

use crate::capture::{COMFORTABLE_RING, allocate_rings, explain_bpf_denial, explain_perf_denial, may_sample_kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Works,
    /// Recording works without it.
    Limited,
    /// Nothing can be recorded.
    Broken,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub topic: &'static str,
    pub verdict: Verdict,
    pub detail: String,
}

fn check(topic: &'static str, result: Result<String, String>) -> Check {
    let verdict = if result.is_ok() { Verdict::Works } else { Verdict::Limited };
    Check { topic, verdict, detail: result.unwrap_or_else(|limitation| limitation) }
}

fn kernel_frames(sees_kernel: bool) -> Result<String, String> {
    match sees_kernel {
        false => Err("kernel time is shown as [kernel], without stacks: set kernel.perf_event_paranoid to 1, or run with CAP_PERFMON".into()),
        true if KernelSymbols::load().is_empty() => Err("sampled, but unnamed: set kernel.kptr_restrict to 0, or run with CAP_SYSLOG".into()),
        true => Ok("sampled and named".into()),
    }
}

fn buffers() -> Result<String, String> {
    match allocate_rings(&proc::online_cpus()).map(|(_, size)| size) {
        Ok(size @ COMFORTABLE_RING..) => Ok(format!("{} KiB for each CPU", size >> 10)),
        Ok(size) => Err(format!(
            "only {} KiB for each CPU, which is enough for 1 kHz: raise `ulimit -l` for higher rates",
            size >> 10
        )),
        Err(_) => Err("no locked memory is left for them, so the agent samples instead: raise `ulimit -l`".into()),
    }
}

fn events(kernel: bool) -> Result<String, String> {
    let cpu = proc::online_cpus().first().copied().unwrap_or(0);
    let opens = |counter: Counter| {
        let spec =
            EventSpec { counter, rate: Rate::Period(1_000_000), start: Start::OnEnable, kernel, tracking: false };
        (kernel || !counter.is_kernel_only()) && Event::open(&spec, 0, cpu).is_ok()
    };
    let working: Vec<_> = Counter::generic_names().filter(|name| Counter::named(name).is_some_and(opens)).collect();
    let hardware =
        if working.contains(&"cycles") { "" } else { "; no hardware events, as is usual in a virtual machine" };
    Ok(format!("{}{hardware}", working.join(", ")))
}

fn reading_memory() -> Result<String, String> {
    let probe = [1u8];
    if let Err(error) = ProcessMemory::new(std::process::id()).read(probe.as_ptr() as u64, &mut [0]) {
        return Err(format!(
            "process_vm_readv is refused ({error}), so Java frames have no names: allow it in the seccomp profile"
        ));
    }
    match (reach::try_reading(), proc::sysctl("kernel/yama/ptrace_scope")) {
        (Ok(Reach::Everybody), _) => Ok("in launched programs and in those attached to".into()),
        (Ok(Reach::Descendants), _) => {
            Err("only in launched programs: to attach, set kernel.yama.ptrace_scope to 0 or run with CAP_SYS_PTRACE"
                .into())
        }
        (Ok(Reach::Nobody), Some(3..)) => {
            Err("kernel.yama.ptrace_scope is 3, so Java frames have no names: boot with a lower value".into())
        }
        (Ok(Reach::Nobody), _) => {
            Err("no other process may be read, so Java frames have no names: run with CAP_SYS_PTRACE".into())
        }
        (Err(error), _) => Err(format!("no process can be started to try it on ({error}): raise `ulimit -u`")),
    }
}

fn java() -> Result<String, String> {
    let output = Command::new("java").arg("-version").env_remove("JAVA_TOOL_OPTIONS").stdin(Stdio::null()).output();
    let text = output
        .map(|output| String::from_utf8_lossy(&output.stderr).into_owned())
        .map_err(|_| "no `java` on PATH; native programs need none")?;
    let version = text.lines().find(|line| line.contains("version")).unwrap_or("unknown version");
    if text.contains("OpenJ9") {
        Err(format!("{version} is OpenJ9, which gets native frames only: use HotSpot"))
    } else {
        Ok(version.into())
    }
}

/// The first says how `record` would sample.
pub fn checks() -> Vec<Check> {
    let java_frames = reading_memory();
    let (perf, agent) = (may_sample_kernel(), Listener::new(&Config::default()));
    let bpf = StackCopier::load(&proc::online_cpus(), None).map(drop).map_err(|error| explain_bpf_denial(&error));
    let sampling = match (&perf, &agent) {
        (Ok(_), _) => check("sampling", Ok(if bpf.is_ok() { "perf events with BPF" } else { "perf events" }.into())),
        (Err(error), Ok(_)) => check(
            "sampling",
            Err(format!("the agent's signal handler, at the kernel's tick rate, since {}", explain_perf_denial(error))),
        ),
        (Err(error), Err(_)) => Check {
            topic: "sampling",
            verdict: Verdict::Broken,
            detail: format!("there is no agent, and {}", explain_perf_denial(error)),
        },
    };
    let mut checks = vec![sampling];
    if let Ok(sees_kernel) = perf {
        let exact = bpf.map(|()| "copied exactly by BPF, up to 1 MiB".into());
        checks.extend([
            check("kernel frames", kernel_frames(sees_kernel)),
            check(
                "deep stacks",
                exact.map_err(|why| {
                    format!("a JVM's are copied by the agent, and others may be cut at 32 KiB; for BPF copies, {why}")
                }),
            ),
            check("buffers", buffers()),
            check("perf events", events(sees_kernel)),
        ]);
    }
    let own = ThreadFiles { pid: std::process::id(), tid: std::process::id() };
    let wall = if own.is_hidden() {
        Err("/proc does not show threads' schedules: mount a /proc of this PID namespace".into())
    } else {
        Ok("on and off the CPU".into())
    };
    checks.extend([
        check(
            "agent",
            agent
                .map(|_| "can be loaded, for alloc, lock and a JVM's last samples".into())
                .map_err(|error| error.to_string()),
        ),
        check("Java frames", java_frames),
        check("wall clock", wall),
        check("java", java()),
        check(
            "energy",
            ascribe_accel::energy::survey()
                .map(|meters| meters.join(", "))
                .map_err(|why| format!("not measured by -e accel, since {why}")),
        ),
    ]);
    checks
}
