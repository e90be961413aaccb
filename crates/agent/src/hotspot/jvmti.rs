//! The few functions of JVMTI that the agent calls. An index here is the specification's function number less one.

use std::ffi::{CStr, c_char, c_void};
use std::{ptr, slice};

use crate::hotspot::jni::{Method, Object, Vm};

/// Calls entry `$index` of the function table behind `$interface`, which is also the first argument.
macro_rules! call {
    (@infer $argument:expr) => { _ };
    ($interface:expr, $index:expr $(, $argument:expr)*) => {{
        let entry = (*($interface.0 as *const *const *const ())).add($index).read();
        let function: unsafe extern "C" fn(usize $(, call!(@infer $argument))*) -> _ = std::mem::transmute(entry);
        function($interface.0 $(, $argument)*)
    }};
}

/// Declares methods that each pass their arguments to one entry of the function table.
macro_rules! functions {
    ($($index:literal $visibility:vis fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $($visibility fn $name(self $(, $parameter: $type)*) $(-> $result)? {
            // SAFETY: the index and the signature are those of the specification.
            unsafe { call!(self, $index $(, $parameter)*) }
        })*
    };
}

const VERSION_1_2: i32 = 0x3001_0200;

#[derive(Clone, Copy)]
pub enum Event {
    VirtualThreadUnmount = 47,
    VirtualThreadMount = 48,
    VmInit = 50,
    VmDeath = 51,
    ThreadStart = 52,
    ClassFileLoadHook = 54,
    CompiledMethodLoad = 68,
    MonitorWait = 73,
    MonitorWaited = 74,
    MonitorContendedEnter = 75,
    MonitorContendedEntered = 76,
    SampledObjectAlloc = 86,
}

/// The positions of bits in `jvmtiCapabilities`.
#[derive(Clone, Copy)]
pub enum Capability {
    TagObjects = 0,
    Bytecodes = 3,
    MonitorInfo = 7,
    SourceFileName = 11,
    LineNumbers = 12,
    AllClassHookEvents = 26,
    CompiledMethodLoadEvents = 27,
    MonitorEvents = 28,
    ConstantPool = 35,
    RetransformClasses = 37,
    EarlyClassHookEvents = 42,
    SampledObjectAllocEvents = 43,
    VirtualThreads = 44,
}

/// `jvmtiHeapReferenceCallback`.
pub type ReferenceCallback = extern "C" fn(
    kind: i32,
    details: Option<&i32>,
    class_tag: i64,
    referrer_class_tag: i64,
    size: i64,
    tag: &mut i64,
    referrer_tag: *mut i64,
    length: i32,
    context: *mut c_void,
) -> i32;

/// What a [`ReferenceCallback`] returns.
pub mod visit {
    pub const SKIP: i32 = 0;
    pub const FOLLOW: i32 = 0x100;
    pub const ABORT: i32 = 0x8000;
}

#[repr(C)]
pub struct Frame {
    pub method: Method,
    pub location: i64,
}

#[repr(C)]
struct LineStart {
    location: i64,
    line: i32,
}

#[repr(C)]
struct MonitorUsage {
    owner: Option<Object>,
    entry_count: i32,
    waiter_count: i32,
    waiters: *const Object,
    notify_waiter_count: i32,
    notify_waiters: *const Object,
}

#[repr(C)]
struct StackInfo {
    thread: Object,
    state: i32,
    frames: *const Frame,
    count: i32,
}

/// A `jvmtiEnv*`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jvmti(usize);

impl Jvmti {
    functions! {
        12 fn get_top_thread_groups(count: &mut i32, groups: &mut *const Object) -> i32;
        17 fn get_current_thread(thread: &mut Option<Object>) -> i32;
        44 fn is_modifiable_class(class: Object, result: &mut bool) -> i32;
        45 fn allocate(size: i64, memory: &mut *mut u8) -> i32;
        46 fn deallocate(memory: *const c_void) -> i32;
        47 fn get_class_signature(class: Object, signature: &mut *const c_char, generic: *mut c_void) -> i32;
        49 fn get_source_file_name(class: Object, name: &mut *const c_char) -> i32;
        58 fn get_object_monitor_usage(object: Object, usage: &mut MonitorUsage) -> i32;
        63 fn get_method_name(method: Method, name: &mut *const c_char, signature: usize, generic: usize) -> i32;
        64 fn get_method_declaring_class(method: Method, class: &mut Option<Object>) -> i32;
        69 fn get_line_number_table(method: Method, count: &mut i32, table: &mut *const LineStart) -> i32;
        74 fn get_bytecodes(method: Method, length: &mut i32, bytes: &mut *const u8) -> i32;
        77 fn get_loaded_classes(count: &mut i32, classes: &mut *const Object) -> i32;
        99 fn get_all_stack_traces(depth: i32, stacks: &mut *const StackInfo, count: &mut i32) -> i32;
        103 fn get_stack_trace(thread: Option<Object>, from: i32, room: i32, frames: *mut Frame, count: &mut i32) -> i32;
        105 fn get_tag(object: Object, tag: &mut i64) -> i32;
        106 pub fn set_tag(object: Object, tag: i64) -> i32;
        113 fn get_tagged(length: i32, tags: &i64, count: &mut i32, objects: &mut *const Object, tags_of: usize) -> i32;
        114 fn follow(filter: i32, class: usize, start: usize, callbacks: &[usize; 16], context: *mut c_void) -> i32;
        121 fn set_event_callbacks(callbacks: *const usize, size: i32) -> i32;
        122 pub fn generate_events(event: i32) -> i32;
        125 fn set_extension_event_callback(event: i32, callback: *const ()) -> i32;
        126 fn dispose() -> i32;
        130 fn get_system_property(name: *const c_char, value: &mut *const c_char) -> i32;
        141 fn add_capabilities(capabilities: &u128) -> i32;
        142 fn relinquish_capabilities(capabilities: &u128) -> i32;
        145 fn get_constant_pool(class: Object, count: &mut i32, length: &mut i32, bytes: &mut *const u8) -> i32;
        151 fn retransform_classes(count: i32, classes: *const Object) -> i32;
        155 pub fn set_heap_sampling_interval(bytes: i32) -> i32;
    }

    pub fn new(vm: Vm) -> Option<Jvmti> {
        vm.environment(VERSION_1_2).map(|environment| Jvmti(environment as usize))
    }

    /// Runs `work` in an environment of its own, whose tags and capabilities end with it.
    pub fn temporary<T>(vm: Vm, work: impl FnOnce(Jvmti) -> Option<T>) -> Option<T> {
        let jvmti = Jvmti::new(vm)?;
        let result = work(jvmti);
        jvmti.dispose();
        result
    }

    pub fn add(self, capability: Capability) -> Option<()> {
        (self.add_capabilities(&(1 << capability as u32)) == 0).then_some(())
    }

    pub fn relinquish(self, capability: Capability) {
        self.relinquish_capabilities(&(1 << capability as u32));
    }

    /// Replaces all callbacks of standard events.
    pub fn set_callbacks(self, callbacks: &[(Event, *const ())]) {
        let mut table = [0; Event::SampledObjectAlloc as usize - Event::VmInit as usize + 1];
        for &(event, callback) in callbacks {
            table[event as usize - Event::VmInit as usize] = callback as usize;
        }
        self.set_event_callbacks(table.as_ptr(), size_of_val(&table) as i32);
    }

    /// Sets the callback of one of HotSpot's own events.
    pub fn set_extension_callback(self, event: Event, callback: *const ()) -> Option<()> {
        (self.set_extension_event_callback(event as i32, callback) == 0).then_some(())
    }

    pub fn switch(self, event: Event, is_on: bool) -> Option<()> {
        type SetEventNotificationMode = unsafe extern "C" fn(Jvmti, i32, i32, Option<Object>, ...) -> i32;
        // SAFETY: this is the table's second entry, with the specification's signature.
        let error = unsafe {
            let function = (*(self.0 as *const *const SetEventNotificationMode)).add(1).read();
            function(self, is_on.into(), event as i32, None)
        };
        (error == 0).then_some(())
    }

    pub fn current_thread(self) -> Option<Object> {
        let mut thread = None;
        self.get_current_thread(&mut thread);
        thread
    }

    /// JDK 8 calls the classes behind lambdas and method handles modifiable, and breaks them when it retransforms them.
    pub fn can_retransform(self, class: Object) -> bool {
        let is_numbered = |name: &str| name.rsplit('/').next().is_some_and(|last| last.starts_with(char::is_numeric));
        let mut is_modifiable = false;
        self.is_modifiable_class(class, &mut is_modifiable);
        is_modifiable && self.class_name(class).is_some_and(|name| !is_numbered(&name))
    }

    /// A copy of `bytes` for the JVM to free.
    pub fn copy(self, bytes: &[u8]) -> Option<*mut u8> {
        let mut memory = ptr::null_mut();
        if self.allocate(bytes.len() as i64, &mut memory) != 0 || memory.is_null() {
            return None;
        }
        // SAFETY: the JVM has just allocated this many bytes.
        unsafe { memory.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(memory)
    }

    pub fn declaring_class(self, method: Method) -> Option<Object> {
        let mut class = None;
        self.get_method_declaring_class(method, &mut class);
        class
    }

    pub fn tag(self, object: Object) -> i64 {
        let mut tag = 0;
        self.get_tag(object, &mut tag);
        tag
    }

    pub fn retransform(self, classes: &[Object]) -> bool {
        self.retransform_classes(classes.len() as i32, classes.as_ptr()) == 0
    }

    /// Walks the heap from its roots, with the program stopped.
    pub fn follow_references(self, callback: ReferenceCallback, context: *mut c_void) -> bool {
        let mut callbacks = [0; 16];
        callbacks[1] = callback as usize;
        self.follow(0, 0, 0, &callbacks, context) == 0
    }

    /// Reads and frees an array that the JVM has allocated.
    ///
    /// # Safety
    /// `items` must be null, or `count` items that a function of this environment returned.
    unsafe fn consume<T, R>(self, items: *const T, count: usize, read: impl FnOnce(&[T]) -> R) -> Option<R> {
        // SAFETY: the caller's promise.
        let result = (!items.is_null()).then(|| read(unsafe { slice::from_raw_parts(items, count) }));
        self.deallocate(items.cast());
        result
    }

    /// A class's name in the JVM's form, such as `java/lang/String` or `[B`.
    pub fn class_name(self, class: Object) -> Option<String> {
        let mut signature = ptr::null();
        if self.get_class_signature(class, &mut signature, ptr::null_mut()) != 0 {
            return None;
        }
        // SAFETY: the call succeeded.
        let signature = unsafe { self.consume_text(signature) }?;
        Some(signature.strip_prefix('L').and_then(|name| name.strip_suffix(';')).unwrap_or(&signature).to_owned())
    }

    pub fn property(self, name: &CStr) -> Option<String> {
        let mut value = ptr::null();
        if self.get_system_property(name.as_ptr(), &mut value) != 0 || value.is_null() {
            return None;
        }
        // SAFETY: the call succeeded.
        unsafe { self.consume_text(value) }
    }

    pub fn method_name(self, method: Method) -> Option<String> {
        let mut name = ptr::null();
        if self.get_method_name(method, &mut name, 0, 0) != 0 {
            return None;
        }
        // SAFETY: the call succeeded.
        unsafe { self.consume_text(name) }
    }

    /// # Safety
    /// `text` must be a C string that a function of this environment returned.
    unsafe fn consume_text(self, text: *const c_char) -> Option<String> {
        // SAFETY: the caller's promise.
        unsafe {
            self.consume(text.cast(), CStr::from_ptr(text).count_bytes(), |it| String::from_utf8_lossy(it).into())
        }
    }

    /// The youngest of a thread, or of the calling one.
    pub fn frames(self, thread: Option<Object>, most: usize) -> Vec<Frame> {
        let (mut frames, mut count) = (Vec::<Frame>::with_capacity(most), 0);
        if self.get_stack_trace(thread, 0, most as i32, frames.as_mut_ptr(), &mut count) == 0 {
            // SAFETY: the call has written this many frames, and no more than there is room for.
            unsafe { frames.set_len(count as usize) };
        }
        frames
    }

    /// The youngest of the calling thread.
    pub fn own_methods(self, most: usize) -> Vec<Method> {
        self.frames(None, most).iter().map(|frame| frame.method).collect()
    }

    pub fn bytecodes(self, method: Method) -> Option<Vec<u8>> {
        let (mut length, mut bytes) = (0, ptr::null());
        self.get_bytecodes(method, &mut length, &mut bytes);
        // SAFETY: the call has set both, or neither.
        unsafe { self.consume(bytes, length as usize, <[u8]>::to_vec) }
    }

    /// As a class file has it, with its count.
    pub fn constant_pool(self, class: Object) -> Option<Vec<u8>> {
        let (mut count, mut length, mut bytes) = (0, 0, ptr::null());
        self.get_constant_pool(class, &mut count, &mut length, &mut bytes);
        // SAFETY: the call has set all three, or none.
        unsafe { self.consume(bytes, length as usize, |pool| [&(count as u16).to_be_bytes(), pool].concat()) }
    }

    pub fn source_file(self, class: Object) -> Option<String> {
        let mut name = ptr::null();
        if self.get_source_file_name(class, &mut name) != 0 {
            return None;
        }
        // SAFETY: the call succeeded.
        unsafe { self.consume_text(name) }
    }

    pub fn line(self, frame: &Frame) -> Option<i32> {
        let (mut count, mut table) = (0, ptr::null());
        self.get_line_number_table(frame.method, &mut count, &mut table);
        let find = |starts: &[LineStart]| {
            let earlier = starts.iter().filter(|start| start.location <= frame.location);
            earlier.max_by_key(|start| start.location).map(|start| start.line)
        };
        // SAFETY: the call has set both, or neither.
        unsafe { self.consume(table, count as usize, find)? }
    }

    /// It stops the program at a safepoint.
    pub fn monitor_owner(self, object: Object) -> Option<Object> {
        // SAFETY: zero is a valid value of each field.
        let mut usage: MonitorUsage = unsafe { std::mem::zeroed() };
        if self.get_object_monitor_usage(object, &mut usage) != 0 {
            return None;
        }
        self.deallocate(usage.waiters.cast());
        self.deallocate(usage.notify_waiters.cast());
        usage.owner
    }

    /// The group of the JVM's own threads.
    pub fn system_thread_group(self) -> Option<Object> {
        let (mut count, mut groups) = (0, ptr::null());
        self.get_top_thread_groups(&mut count, &mut groups);
        // SAFETY: the call has set both, or neither.
        unsafe { self.consume(groups, count as usize, |groups| groups.first().copied())? }
    }

    /// A local reference to an object with this tag.
    pub fn tagged(self, tag: i64) -> Option<Object> {
        let (mut count, mut objects) = (0, ptr::null());
        self.get_tagged(1, &tag, &mut count, &mut objects, 0);
        // SAFETY: the call has set both, or neither.
        unsafe { self.consume(objects, count as usize, |objects| objects.first().copied())? }
    }

    /// Local references to all classes.
    pub fn loaded_classes(self) -> Option<Vec<Object>> {
        let (mut count, mut classes) = (0, ptr::null());
        self.get_loaded_classes(&mut count, &mut classes);
        // SAFETY: the call has set both, or neither.
        unsafe { self.consume(classes, count as usize, <[Object]>::to_vec) }
    }

    /// The methods on the stacks of all platform threads.
    pub fn running_methods(self) -> Option<Vec<Method>> {
        const DEPTH: i32 = 4096;

        let (mut count, mut stacks) = (0, ptr::null());
        self.get_all_stack_traces(DEPTH, &mut stacks, &mut count);
        // SAFETY: the call has set both, or neither, and the frames lie in the same allocation.
        unsafe {
            self.consume(stacks, count as usize, |stacks| {
                let stacks = stacks.iter().filter(|stack| stack.count > 0);
                let frames = stacks.flat_map(|stack| slice::from_raw_parts(stack.frames, stack.count as usize));
                frames.map(|frame| frame.method).collect()
            })
        }
    }
}
