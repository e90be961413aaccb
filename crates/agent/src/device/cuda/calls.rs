//! The driver's functions whose callers are recorded. The runtime's functions call these in turn.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::OnceLock;

use ascribe_wire::device::{Activity, Message, Operation, Place, Transfer, Writes};
use ascribe_wire::now;
use xxhash_rust::xxh3::xxh3_64;

use super::cupti::{self, CallbackData, Cupti, DRIVER_API, MARK, SUCCESS};
use crate::device::digest;
use crate::device::sender::{is_recording, new_call, send};
use crate::device::stack::Caller;
use crate::entry::guarded;

/// CUDA 13 has fewer than a thousand.
const MOST_FUNCTIONS: u32 = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Launch,
    /// Its parameters are the device's address, the host's and the size.
    Upload,
    /// Its parameters are the host's address, the device's and the size.
    Download,
    AsyncDownload,
    /// Its second parameter is the code.
    LoadImage,
    /// It may change any device memory.
    Write,
    Free,
    /// CUPTI's own records of waits include each query of an event or a stream, which does not wait.
    Wait,
    Other,
}

/// By how a function's name starts, of which the first match counts. Names are the same in every version.
const PURPOSES: [(&str, Purpose); 20] = [
    ("cuLaunchKernel", Purpose::Launch),
    ("cuLaunchCooperativeKernel", Purpose::Launch),
    ("cuGraphLaunch", Purpose::Write),
    ("cuMemcpyHtoD_v2", Purpose::Upload),
    ("cuMemcpyHtoDAsync_v2", Purpose::Upload),
    ("cuMemcpyDtoH_v2", Purpose::Download),
    ("cuMemcpyDtoHAsync_v2", Purpose::AsyncDownload),
    ("cuMemcpy", Purpose::Write),
    ("cuMemset", Purpose::Write),
    ("cuMemFree", Purpose::Free),
    ("cuMemAlloc", Purpose::Other),
    ("cuMemCreate", Purpose::Other),
    ("cuArray", Purpose::Other),
    ("cuModuleLoadData", Purpose::LoadImage),
    ("cuModuleLoad", Purpose::Other),
    ("cuLibraryLoad", Purpose::Other),
    ("cuLink", Purpose::Other),
    ("cuCtxSynchronize", Purpose::Wait),
    ("cuStreamSynchronize", Purpose::Wait),
    ("cuEventSynchronize", Purpose::Wait),
];

static PURPOSE_OF_ID: OnceLock<Vec<Option<Purpose>>> = OnceLock::new();

thread_local! {
    static ENTERED_AT: Cell<u64> = const { Cell::new(0) };
}

pub fn enable(cupti: &Cupti, subscriber: usize) {
    let purpose = |id| {
        let mut name = ptr::null();
        if (cupti.callback_name)(DRIVER_API, id, &mut name) != SUCCESS {
            return None;
        }
        // SAFETY: CUPTI has answered with a C string.
        let name = unsafe { cupti::text(name) }?;
        PURPOSES.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, purpose)| purpose)
    };
    let purposes = PURPOSE_OF_ID.get_or_init(|| (0..MOST_FUNCTIONS).map(purpose).collect());
    for (id, _) in (0..).zip(purposes).filter(|(_, purpose)| purpose.is_some()) {
        (cupti.enable_callback)(1, subscriber, DRIVER_API, id);
    }
}

pub unsafe extern "C" fn on_call(_data: usize, domain: u32, id: u32, call: *const CallbackData) {
    guarded(|| {
        let purpose = (*PURPOSE_OF_ID.get()?.get(id as usize)?).filter(|_| domain == DRIVER_API && is_recording())?;
        // SAFETY: in this domain CUPTI passes this struct.
        let call = unsafe { call.as_ref() }?;
        if call.is_exit == 0 { Some(call.enter(purpose)) } else { call.exit(purpose) }
    });
}

impl CallbackData {
    fn id(&self) -> u64 {
        MARK | u64::from(self.correlation)
    }

    /// The stack is sent now, since an activity record can come before the call returns.
    fn enter(&self, purpose: Purpose) -> bool {
        let writes = match purpose {
            Purpose::Launch => Writes::Perhaps,
            Purpose::Write | Purpose::Free => Writes::Somewhere,
            _ => Writes::Nothing,
        };
        let is_command = !matches!(purpose, Purpose::LoadImage | Purpose::Free | Purpose::Wait | Purpose::Other);
        ENTERED_AT.set(now());
        Caller::with(|caller| {
            caller.send(new_call(self.id(), ENTERED_AT.get(), Operation::Cuda { writes, is_command }))
        })
    }

    fn exit(&self, purpose: Purpose) -> Option<bool> {
        if purpose == Purpose::Wait {
            let (call, start, end) = (self.id(), ENTERED_AT.get(), now());
            return Some(send(&Message::Activity {
                call,
                device: MARK,
                stream: 0,
                start,
                end,
                activity: Activity::Wait,
            }));
        }
        // SAFETY: at a call's exit CUPTI points to its status, and to its parameters, of which each of these purposes
        // has the words that are read.
        let (status, parameter) =
            unsafe { (*self.result.as_ref()?, |index| *self.parameters.cast::<usize>().add(index)) };
        if status != SUCCESS || self.parameters.is_null() {
            return None;
        }
        let (host, device) = match purpose {
            Purpose::Upload => (parameter(1), parameter(0)),
            Purpose::Download | Purpose::AsyncDownload => (parameter(0), parameter(1)),
            Purpose::LoadImage => {
                return Some(send(&Message::Loading { call: self.id(), input: hash_of_ptx(parameter(1))? }));
            }
            _ => return None,
        };
        let bytes = parameter(2);
        let hash = (purpose != Purpose::AsyncDownload).then(|| digest::of_unchecked(host, bytes)).flatten();
        let ends = (Place::Host { address: host as u64 }, Place::Buffer { id: 0, offset: device as u64 });
        let (from, to) = if purpose == Purpose::Upload { ends } else { (ends.1, ends.0) };
        Some(send(&Message::Copied { call: self.id(), transfer: Transfer { from, to, bytes: bytes as u64, hash } }))
    }
}

/// Nothing for machine code, whose first bytes are no text.
fn hash_of_ptx(image: usize) -> Option<u64> {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    crate::memory::bytes::<4>(image).filter(|start| start.iter().all(is_text))?;
    // SAFETY: the driver has just loaded it as PTX, which ends with a zero byte.
    Some(xxh3_64(unsafe { CStr::from_ptr(image as *const c_char) }.to_bytes()))
}
