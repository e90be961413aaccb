//! Follows CUDA through CUPTI. Callbacks give each call its stack, and activity records later say what the device did.

mod activity;
mod calls;
mod cupti;
pub mod flushing;

use std::ffi::c_void;
use std::sync::{Once, OnceLock};

use ascribe_wire::{NoteCode, now};

use crate::device::sender::{join, note};
use crate::entry::guarded;
use cupti::{CUPTI, Cupti, InjectNvtx, SUCCESS};

static INJECT_NVTX: OnceLock<InjectNvtx> = OnceLock::new();

/// Called by `cuInit`, for `CUDA_INJECTION64_PATH`. It never fails, since that would fail `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static ONCE: Once = Once::new();
    guarded(|| {
        ONCE.call_once(|| {
            if join()
                && let Err(why) = start()
            {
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
    if let Some(inject) = inject_nvtx {
        INJECT_NVTX.get_or_init(|| inject);
    }
    flushing::start(cupti);
    Ok(())
}

fn configure(cupti: &Cupti) -> Result<(), u32> {
    const SYSTEM_THREAD_IDS: u32 = 1;

    let check = |status| if status == SUCCESS { Ok(()) } else { Err(status) };
    check((cupti.register_clock)(clock))?;
    check((cupti.set_thread_id_type)(SYSTEM_THREAD_IDS))?;
    check((cupti.register_buffers)(activity::on_buffer_requested, activity::on_buffer_completed))?;
    check((cupti.enable)(activity::KERNEL))?;
    for (kind, what) in activity::OTHER_KINDS {
        if let Err(error) = check((cupti.enable)(kind)) {
            note(NoteCode::CudaUnavailable, &format!("CUPTI would not trace CUDA's {what} (error {error})"));
        }
    }
    Ok(())
}
