//! Finds libcupti, and declares the functions that are used of it.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::libraries::{self, Library};

const FILE: &str = "libcupti.so";

pub const SUCCESS: u32 = 0;
pub const DRIVER_API: u32 = 1;

/// Keeps CUPTI's correlation ids apart from the ids of OpenCL's calls, and its devices from OpenCL's handles.
pub const MARK: u64 = 1 << 63;

pub static CUPTI: OnceLock<Cupti> = OnceLock::new();

/// `CUpti_CallbackData`
#[repr(C)]
pub struct CallbackData {
    pub is_exit: u32,
    function_name: *const c_char,
    pub parameters: *const [usize; 3],
    pub result: *const u32,
    symbol_name: *const c_char,
    context: usize,
    context_id: u32,
    correlation_data: usize,
    pub correlation: u32,
}

type Callback = unsafe extern "C" fn(data: usize, domain: u32, id: u32, call: *const CallbackData);
type BufferRequested = extern "C" fn(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize);
type BufferCompleted = unsafe extern "C" fn(context: usize, stream: u32, buffer: *mut u8, size: usize, valid: usize);

macro_rules! functions {
    ($($field:ident = $name:literal: $type:ty,)+) => {
        pub struct Cupti {
            $(pub $field: $type,)+
        }

        impl Cupti {
            fn of(library: Library) -> Option<Self> {
                // SAFETY: the signatures are those of CUPTI's headers.
                unsafe { Some(Self { $($field: library.function($name)?,)+ }) }
            }
        }
    };
}

functions! {
    subscribe = c"cuptiSubscribe": extern "C" fn(&mut usize, Callback, usize) -> u32,
    unsubscribe = c"cuptiUnsubscribe": extern "C" fn(usize) -> u32,
    callback_name = c"cuptiGetCallbackName": extern "C" fn(u32, u32, &mut *const c_char) -> u32,
    enable_callback = c"cuptiEnableCallback": extern "C" fn(u32, usize, u32, u32) -> u32,
    register_clock = c"cuptiActivityRegisterTimestampCallback": extern "C" fn(extern "C" fn() -> u64) -> u32,
    set_thread_id_type = c"cuptiSetThreadIdType": extern "C" fn(u32) -> u32,
    register_buffers = c"cuptiActivityRegisterCallbacks": extern "C" fn(BufferRequested, BufferCompleted) -> u32,
    enable = c"cuptiActivityEnable": extern "C" fn(u32) -> u32,
    next_record = c"cuptiActivityGetNextRecord": unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> u32,
    dropped = c"cuptiActivityGetNumDroppedRecords": extern "C" fn(usize, u32, &mut usize) -> u32,
    flush = c"cuptiActivityFlushAll": extern "C" fn(u32) -> u32,
}

pub type InjectNvtx = extern "C" fn(*const c_void) -> i32;

/// CUPTI must suit the program's CUDA. So first comes one that the program has loaded, then one that lies beside its
/// other CUDA libraries, then the search path, and last the toolkit.
fn candidates() -> impl Iterator<Item = PathBuf> {
    let runtimes = libraries::loaded("libcudart").into_iter().filter_map(|path| Some(path.parent()?.to_owned()));
    let beside = runtimes.flat_map(|lib| [lib.join("../../cuda_cupti/lib"), lib.join("../extras/CUPTI/lib64"), lib]);
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = homes.chain(["/usr/local/cuda".into()]);
    let in_toolkits = toolkits.flat_map(|home| ["extras/CUPTI/lib64", "lib64", "lib"].map(|lib| home.join(lib)));
    let inside = |lib: PathBuf| libraries::files_in(&lib).into_iter().filter(|path| libraries::has_prefix(path, FILE));
    let searched = ["", ".13", ".12"].map(|version| format!("{FILE}{version}").into());
    libraries::loaded(FILE)
        .into_iter()
        .chain(beside.flat_map(inside))
        .chain(searched)
        .chain(in_toolkits.flat_map(inside))
}

/// With its entry for NVTX.
pub fn load() -> Option<(Cupti, Option<InjectNvtx>)> {
    let library = candidates().find_map(Library::open)?;
    // SAFETY: NVTX gives the function this signature.
    Some((Cupti::of(library)?, unsafe { library.function(c"InitializeInjectionNvtx2") }))
}

/// # Safety
/// `text` must be null or a C string.
pub unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    unsafe { text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()) }
}
