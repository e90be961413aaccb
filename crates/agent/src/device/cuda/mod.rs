//! Follows CUDA through CUPTI. Callbacks give each call its stack, and activity records later say what the device did.

mod activity;
mod calls;
mod cupti;

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;
use std::{mem, ptr, thread};

use ascribe_wire::{NoteCode, now};

use super::{join, note};
use crate::entry::{guarded, lock};
use cupti::{Cupti, InjectNvtx, SUCCESS};

const FLUSH_EVERY: Duration = Duration::from_millis(200);
/// Keeps CUPTI's correlation ids apart from the ids of OpenCL's calls, and its devices from OpenCL's handles.
const MARK: u64 = 1 << 63;

static CUPTI: OnceLock<Cupti> = OnceLock::new();
static INJECT_NVTX: OnceLock<InjectNvtx> = OnceLock::new();
/// The process that CUPTI was started in.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Held during a flush, so that none runs while the driver shuts down.
static IS_EXITING: Mutex<bool> = Mutex::new(false);

/// Called by `cuInit`, for `CUDA_INJECTION64_PATH`. It never fails, since that would fail `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static ONCE: Once = Once::new();
    guarded(|| {
        ONCE.call_once(|| {
            if let Some(Err(why)) = join().then(start) {
                note(NoteCode::CudaUnavailable, &format!("CUDA's commands are not recorded, because {why}"));
            }
        })
    });
    1
}

/// Called by the program's first use of NVTX, for `NVTX_INJECTION64_PATH`. After a 0, NVTX does nothing.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(get_export_table: *const c_void) -> i32 {
    InitializeInjection();
    INJECT_NVTX.get().map_or(0, |inject| inject(get_export_table))
}

extern "C" fn clock() -> u64 {
    now()
}

fn start() -> Result<(), String> {
    const HAS_SUBSCRIBER: u32 = 39;

    let missing = "no libcupti.so of CUDA 12 or later was found: add its directory to LD_LIBRARY_PATH";
    let (cupti, inject_nvtx) = cupti::load().ok_or(missing)?;
    let (cupti, mut subscriber) = (CUPTI.get_or_init(|| cupti), 0);
    match (cupti.subscribe)(&mut subscriber, calls::on_call, 0) {
        SUCCESS => {}
        HAS_SUBSCRIBER => return Err("another tool holds CUPTI, which serves only one: switch that tool off".into()),
        error => {
            return Err(format!("CUPTI could not start (error {error}): it needs a GPU and a driver that suits it"));
        }
    }
    if let Err(error) = configure(cupti) {
        (cupti.unsubscribe)(subscriber);
        return Err(format!("CUPTI would not trace (error {error}): it needs a GPU and a driver that suits it"));
    }
    calls::enable(cupti, subscriber);
    inject_nvtx.map(|inject| INJECT_NVTX.set(inject));
    OWNER.store(std::process::id(), Relaxed);
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    spawn_flusher(cupti);
    Ok(())
}

fn configure(cupti: &Cupti) -> Result<(), u32> {
    const SYSTEM_THREAD_IDS: u32 = 1;

    let check = |status| if status == SUCCESS { Ok(()) } else { Err(status) };
    check((cupti.register_clock)(clock))?;
    check((cupti.set_thread_id_type)(SYSTEM_THREAD_IDS))?;
    check((cupti.register_buffers)(activity::lend_buffer, activity::take_buffer))?;
    check((cupti.enable)(activity::KERNEL))?;
    for (kind, what) in activity::OTHER_KINDS {
        if let Err(error) = check((cupti.enable)(kind)) {
            note(NoteCode::CudaUnavailable, &format!("CUPTI would not trace CUDA's {what} (error {error})"));
        }
    }
    Ok(())
}

/// CUPTI hands a buffer over by itself only when it is full. A flush does not wait for the device.
fn spawn_flusher(cupti: &'static Cupti) {
    let flush_until_exit = || {
        loop {
            thread::sleep(FLUSH_EVERY);
            let is_exiting = lock(&IS_EXITING);
            if *is_exiting {
                return;
            }
            (cupti.flush)(0);
        }
    };
    // SAFETY: zero is a valid signal set. The thread inherits the full one, and so takes none of the program's signals.
    unsafe {
        let (mut all, mut previous) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        // Without the thread, records still come when a buffer is full and at exit.
        let _ = thread::Builder::new().name("ascribe-cupti".into()).spawn(flush_until_exit);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
    }
}

extern "C" fn at_exit() {
    const ALSO_UNFINISHED: u32 = 1;

    if let Some(cupti) = CUPTI.get().filter(|_| OWNER.load(Relaxed) == std::process::id()) {
        guarded(|| {
            *lock(&IS_EXITING) = true;
            (cupti.flush)(ALSO_UNFINISHED)
        });
    }
}
