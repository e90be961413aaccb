//! What the kernel lets this process do, and how to get the rest.

use std::io;

use ascribe_linux::perf::{Counter, Event, EventSpec, Rate, Start};
use ascribe_linux::proc;

/// Whether samples can include the kernel. An error means that there are no perf events at all.
pub fn may_sample_kernel() -> io::Result<bool> {
    let cpu = proc::online_cpus().first().copied().unwrap_or(0);
    let open = |kernel| {
        let rate = Rate::Period(crate::time::MILLISECOND);
        let spec = EventSpec { counter: Counter::CPU_CLOCK, rate, start: Start::OnEnable, kernel, tracking: true };
        Event::open(&spec, 0, cpu).map(|_| kernel)
    };
    open(true).or_else(|_| open(false))
}

pub fn explain_perf_denial(error: &io::Error) -> String {
    let paranoid = proc::sysctl("kernel/perf_event_paranoid");
    match (error.raw_os_error(), paranoid) {
        (Some(libc::EACCES | libc::EPERM), Some(level @ 3..)) => {
            // These levels are Debian's and Ubuntu's own, and know nothing of CAP_PERFMON.
            format!("kernel.perf_event_paranoid is {level}: set it to 2 or less, or run with CAP_SYS_ADMIN")
        }
        (Some(libc::EACCES | libc::EPERM | libc::ENOSYS), Some(_)) => {
            "perf_event_open is refused, as by a container's seccomp profile: allow it, or add CAP_PERFMON \
             (docker run --cap-add PERFMON)"
                .into()
        }
        (_, None) => "this kernel has none: use one built with CONFIG_PERF_EVENTS".into(),
        (Some(libc::EMFILE), _) => "the limit on open files is too low: raise `ulimit -n`".into(),
        _ => format!("the kernel refuses them ({error}): run `ascribe doctor`"),
    }
}

pub fn explain_bpf_denial(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "they need CAP_BPF and CAP_PERFMON, which root has outside a container".into()
        }
        _ => format!("they need Linux 5.15 to 5.18, 6.1 from 6.1.36, or 6.3.10 and later, with BTF ({error})"),
    }
}
