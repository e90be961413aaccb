//! The few functions of JNI that the agent calls.
//!
//! A reference or id is valid where JNI says so. The types do not track that, and nothing outside `jvm` sees them.

use std::ffi::{CStr, c_char, c_void};
use std::num::NonZeroUsize;
use std::ptr;
use std::sync::atomic::AtomicU64;

use crate::memory;

/// Calls entry `$index` of the function table behind `$interface`, which is also the first argument.
macro_rules! call {
    (@infer $argument:expr) => { _ };
    ($interface:expr, $index:expr $(, $argument:expr)*) => {{
        let entry = (*($interface.0 as *const *const *const ())).add($index).read();
        let function: unsafe extern "C" fn(usize $(, call!(@infer $argument))*) -> _ = std::mem::transmute(entry);
        function($interface.0 $(, $argument)*)
    }};
}
pub(super) use call;

/// Declares methods that each pass their arguments to one entry of the function table.
macro_rules! functions {
    ($($index:literal $visibility:vis fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $($visibility fn $name(self $(, $parameter: $type)*) $(-> $result)? {
            // SAFETY: the index and the signature are those of the specification.
            unsafe { call!(self, $index $(, $parameter)*) }
        })*
    };
}
pub(super) use functions;

pub type GetCreatedVms = extern "C" fn(vms: &mut usize, capacity: i32, count: &mut i32) -> i32;

const VERSION_1_6: i32 = 0x0001_0006;

/// A local, global or weak reference.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object(NonZeroUsize);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Field(NonZeroUsize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Method(NonZeroUsize);

impl Field {
    /// HotSpot's id of an instance field is its offset, above two bits of flags.
    pub fn offset(self) -> Option<usize> {
        Some(self.0.get() >> 2).filter(|&offset| offset < 4096)
    }
}

impl Method {
    /// HotSpot's id of a method points to its `Method*`.
    pub fn address(self) -> Option<usize> {
        memory::word(self.0.get())
    }
}

/// A `JavaVM*`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vm(usize);

impl Vm {
    functions! {
        5 fn detach_thread() -> i32;
        6 fn get_environment(environment: &mut usize, version: i32) -> i32;
        7 fn attach_daemon(environment: &mut usize, arguments: &AttachArguments) -> i32;
    }

    /// An address inside libjvm.
    pub fn function_table(self) -> *const c_void {
        // SAFETY: a JavaVM starts with a pointer to its function table.
        unsafe { *(self.0 as *const *const c_void) }
    }

    pub fn environment(self, version: i32) -> Option<usize> {
        let mut environment = 0;
        (self.get_environment(&mut environment, version) == 0).then_some(environment)
    }

    /// The calling thread's JNI, if it is a Java thread.
    pub fn jni(self) -> Option<Jni> {
        self.environment(VERSION_1_6).map(Jni)
    }

    /// Makes the calling native thread a Java thread for the time of `work`.
    pub fn attached(self, name: &CStr, work: impl FnOnce(Jni)) -> bool {
        let mut environment = 0;
        let arguments = AttachArguments { version: VERSION_1_6, name: name.as_ptr(), group: None };
        let is_attached = self.attach_daemon(&mut environment, &arguments) == 0;
        if is_attached {
            crate::entry::guarded(|| work(Jni(environment)));
            self.detach_thread();
        }
        is_attached
    }
}

#[repr(C)]
struct AttachArguments {
    version: i32,
    name: *const c_char,
    group: Option<Object>,
}

#[repr(C)]
struct NativeMethod {
    name: *const c_char,
    signature: *const c_char,
    function: usize,
}

/// A `JNIEnv*`. No method leaves an exception pending.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jni(usize);

impl Jni {
    functions! {
        5 fn define(name: *const c_char, loader: Option<Object>, bytes: *const u8, size: i32) -> Option<Object>;
        6 fn find(name: *const c_char) -> Option<Object>;
        11 pub fn is_subclass(class: Object, of: Object) -> bool;
        17 fn clear_exception();
        19 fn push_frame(capacity: i32) -> i32;
        20 fn pop_frame(result: Option<Object>) -> Option<Object>;
        21 pub fn new_global(object: Object) -> Option<Object>;
        23 pub fn delete_local(object: Object);
        24 fn is_same(object: Object, other: Option<Object>) -> bool;
        31 pub fn class_of(object: Object) -> Object;
        32 pub fn is_instance(object: Object, class: Object) -> bool;
        33 fn method_id(class: Object, name: *const c_char, signature: *const c_char) -> Option<Method>;
        94 fn field_id(class: Object, name: *const c_char, signature: *const c_char) -> Option<Field>;
        95 pub fn object_field(object: Object, field: Field) -> Option<Object>;
        101 pub fn long_field(object: Object, field: Field) -> i64;
        113 fn static_method_id(class: Object, name: *const c_char, signature: *const c_char) -> Option<Method>;
        116 fn call_static_object(class: Object, method: Method, arguments: *const c_void) -> Option<Object>;
        143 fn call_static(class: Object, method: Method, arguments: *const c_void);
        169 fn get_utf(text: Object, is_copy: *mut bool) -> *const c_char;
        170 fn release_utf(text: Object, bytes: *const c_char);
        171 fn array_length(array: Object) -> i32;
        200 fn byte_region(array: Object, start: i32, length: i32, buffer: *mut u8);
        204 pub fn copy_longs(array: Object, start: i32, count: i32, to: *const AtomicU64);
        215 fn register(class: Object, methods: &NativeMethod, count: i32) -> i32;
        226 fn new_weak_unchecked(object: Object) -> Option<Object>;
        227 pub fn delete_weak(object: Object);
    }

    pub fn checked<T>(self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            self.clear_exception();
        }
        result
    }

    /// Runs `work` with room for `capacity` local references, and frees them afterwards.
    pub fn with_locals<T>(self, capacity: i32, work: impl FnOnce() -> Option<T>) -> Option<T> {
        self.checked((self.push_frame(capacity) == 0).then_some(()))?;
        let result = work();
        self.pop_frame(None);
        result
    }

    pub fn class(self, name: &CStr) -> Option<Object> {
        self.checked(self.find(name.as_ptr()))
    }

    /// Defines a class in the boot loader, and returns a global reference.
    pub fn define_class(self, bytes: &[u8]) -> Option<Object> {
        self.new_global(self.checked(self.define(ptr::null(), None, bytes.as_ptr(), bytes.len() as i32))?)
    }

    pub fn field(self, class: Object, name: &CStr, signature: &CStr) -> Option<Field> {
        self.checked(self.field_id(class, name.as_ptr(), signature.as_ptr()))
    }

    pub fn method(self, class: Object, name: &CStr, signature: &CStr) -> Option<Method> {
        self.checked(self.method_id(class, name.as_ptr(), signature.as_ptr()))
    }

    /// Calls a static method without parameters or result.
    pub fn run(self, class: Object, name: &CStr) -> Option<()> {
        let method = self.checked(self.static_method_id(class, name.as_ptr(), c"()V".as_ptr()))?;
        self.call_static(class, method, ptr::null());
        self.clear_exception();
        Some(())
    }

    pub fn current_thread(self, thread_class: Object) -> Option<Object> {
        let (name, signature) = (c"currentThread".as_ptr(), c"()Ljava/lang/Thread;".as_ptr());
        let method = self.checked(self.static_method_id(thread_class, name, signature))?;
        let thread = self.call_static_object(thread_class, method, ptr::null());
        self.clear_exception();
        thread
    }

    /// Makes `function` the implementation of a native method.
    pub fn bind(self, class: Object, name: &CStr, signature: &CStr, function: usize) -> Option<()> {
        let method = NativeMethod { name: name.as_ptr(), signature: signature.as_ptr(), function };
        self.checked((self.register(class, &method, 1) == 0).then_some(()))
    }

    /// The UTF-8 in a byte array.
    pub fn text_in(self, array: Object) -> String {
        let mut bytes = vec![0; self.array_length(array) as usize];
        self.byte_region(array, 0, bytes.len() as i32, bytes.as_mut_ptr());
        String::from_utf8(bytes).unwrap_or_default()
    }

    /// The content of a `String`.
    pub fn text(self, string: Object) -> Option<String> {
        let bytes = self.checked(Some(self.get_utf(string, ptr::null_mut())).filter(|bytes| !bytes.is_null()))?;
        // SAFETY: it is a C string until it is released.
        let text = ascribe_classfile::decode(unsafe { CStr::from_ptr(bytes) }.to_bytes()).into_owned();
        self.release_utf(string, bytes);
        Some(text)
    }

    pub fn new_weak(self, object: Object) -> Option<Object> {
        self.checked(self.new_weak_unchecked(object))
    }

    pub fn is_collected(self, weak: Object) -> bool {
        self.is_same(weak, None)
    }
}
