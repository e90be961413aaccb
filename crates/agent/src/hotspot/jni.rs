//! The few functions of JNI that the agent calls.
//!
//! A reference or id is valid where JNI says so. The types do not track that.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use jni_sys::{
    _jfieldID, _jmethodID, _jobject, JNI_OK, JNI_VERSION_1_6, JNIEnv, JNINativeMethod, JavaVM, JavaVMAttachArgs,
};

use crate::entry::guarded;
use crate::memory;

/// Calls a function of the table behind a [`Jni`] or a [`Vm`], which is also its first argument.
macro_rules! call {
    ($interface:expr, $function:ident $(, $argument:expr)*) => {
        // SAFETY: the JVM has given out the interface, and the callers pass what the specification asks for.
        unsafe { ((**$interface.0).v1_4.$function)($interface.0 $(, $argument)*) }
    };
}

/// Declares handles that cannot be null, so that an `Option` of one is JNI's own type.
macro_rules! handles {
    ($($name:ident($target:ty),)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(NonNull<$target>);

        // SAFETY: only the JVM dereferences it, and of references the agent shares only global and weak ones.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl $name {
            fn new(handle: *mut $target) -> Option<Self> {
                NonNull::new(handle).map(Self)
            }

            pub fn raw(self) -> *mut $target {
                self.0.as_ptr()
            }
        }
    )*};
}

handles! {
    Object(_jobject),
    Field(_jfieldID),
    Method(_jmethodID),
}

impl Object {
    /// Whether the collector has cleared this weak reference. Unlike JNI, it needs no Java thread.
    ///
    /// # Safety
    /// It must be a weak global reference of HotSpot's that is not deleted meanwhile.
    pub unsafe fn is_cleared(self) -> bool {
        /// ZGC keeps its colours in these, even of a null.
        const LOW_BITS: usize = 1 << 16;
        // SAFETY: such a reference is the address of a word, with a tag in its lowest two bits.
        unsafe { ((self.raw() as usize & !3) as *const usize).read_volatile() < LOW_BITS }
    }
}

impl Field {
    /// HotSpot's id of an instance field is its offset, above two bits of flags.
    pub fn offset(self) -> Option<usize> {
        Some(self.raw() as usize >> 2).filter(|&offset| offset < 4096)
    }
}

impl Method {
    /// HotSpot's id of a method points to its `Method*`.
    pub fn address(self) -> Option<usize> {
        memory::word(self.raw() as usize)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vm(*mut JavaVM);

// SAFETY: JNI lets every thread use a `JavaVM`.
unsafe impl Send for Vm {}
// SAFETY: as above.
unsafe impl Sync for Vm {}

impl Vm {
    /// An address inside libjvm.
    pub fn function_table(self) -> *const c_void {
        // SAFETY: the JVM has given out the pointer.
        unsafe { *self.0 }.cast()
    }

    pub fn environment(self, version: i32) -> Option<*mut c_void> {
        let mut environment = ptr::null_mut();
        (call!(self, GetEnv, &mut environment, version) == JNI_OK).then_some(environment)
    }

    /// The calling thread's JNI, if it is a Java thread.
    pub fn jni(self) -> Option<Jni> {
        Some(Jni(self.environment(JNI_VERSION_1_6)?.cast()))
    }

    /// Makes the calling native thread a Java thread of a group, by default of the main one.
    pub fn attach(self, name: &CStr, group: Option<Object>) -> Option<Attached> {
        let (mut environment, group) = (ptr::null_mut(), group.map_or(ptr::null_mut(), Object::raw));
        let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_6, name: name.as_ptr().cast_mut(), group };
        let result = call!(self, AttachCurrentThreadAsDaemon, &mut environment, (&raw mut arguments).cast());
        (result == JNI_OK).then(|| Attached { vm: self, jni: Jni(environment.cast()) })
    }

    /// Runs `work` on the calling thread, which is a Java thread for that time.
    pub fn attached(self, name: &CStr, work: impl FnOnce(Jni)) -> bool {
        let attached = if self.jni().is_none() { self.attach(name, None) } else { None };
        let has_run = self.jni().map(|jni| guarded(|| work(jni))).is_some();
        drop(attached);
        has_run
    }
}

/// Detaches its thread when it is dropped.
pub struct Attached {
    vm: Vm,
    pub jni: Jni,
}

impl Drop for Attached {
    fn drop(&mut self) {
        call!(self.vm, DetachCurrentThread);
    }
}

/// No method leaves an exception pending.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jni(*mut JNIEnv);

impl Jni {
    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn checked<T>(self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            call!(self, ExceptionClear);
        }
        result
    }

    /// Runs `work` with room for `capacity` local references, and frees them afterwards.
    pub fn with_locals<T>(self, capacity: i32, work: impl FnOnce() -> Option<T>) -> Option<T> {
        if call!(self, PushLocalFrame, capacity) != JNI_OK {
            return self.checked(None);
        }
        let result = work();
        call!(self, PopLocalFrame, ptr::null_mut());
        result
    }

    pub fn delete_local(self, object: Object) {
        call!(self, DeleteLocalRef, object.raw());
    }

    pub fn new_local(self, object: Object) -> Option<Object> {
        Object::new(call!(self, NewLocalRef, object.raw()))
    }

    pub fn is_same(self, one: Object, other: Object) -> bool {
        call!(self, IsSameObject, one.raw(), other.raw())
    }

    pub fn new_global(self, object: Object) -> Option<Object> {
        Object::new(call!(self, NewGlobalRef, object.raw()))
    }

    pub fn new_weak(self, object: Object) -> Option<Object> {
        self.checked(Object::new(call!(self, NewWeakGlobalRef, object.raw())))
    }

    pub fn delete_weak(self, weak: Object) {
        call!(self, DeleteWeakGlobalRef, weak.raw());
    }

    pub fn class(self, name: &CStr) -> Option<Object> {
        self.checked(Object::new(call!(self, FindClass, name.as_ptr())))
    }

    /// Defines a class in the boot loader, and returns a global reference.
    pub fn define_class(self, bytes: &[u8]) -> Option<Object> {
        let class = call!(self, DefineClass, ptr::null(), ptr::null_mut(), bytes.as_ptr().cast(), bytes.len() as i32);
        self.new_global(self.checked(Object::new(class))?)
    }

    pub fn class_of(self, object: Object) -> Option<Object> {
        Object::new(call!(self, GetObjectClass, object.raw()))
    }

    pub fn is_instance(self, object: Object, class: Object) -> bool {
        call!(self, IsInstanceOf, object.raw(), class.raw())
    }

    pub fn is_subclass(self, class: Object, of: Object) -> bool {
        call!(self, IsAssignableFrom, class.raw(), of.raw())
    }

    pub fn field(self, class: Object, name: &CStr, signature: &CStr) -> Option<Field> {
        self.checked(Field::new(call!(self, GetFieldID, class.raw(), name.as_ptr(), signature.as_ptr())))
    }

    pub fn object_field(self, object: Object, field: Field) -> Option<Object> {
        Object::new(call!(self, GetObjectField, object.raw(), field.raw()))
    }

    pub fn int_field(self, object: Object, field: Field) -> i32 {
        call!(self, GetIntField, object.raw(), field.raw())
    }

    pub fn static_int(self, class: Object, name: &CStr) -> Option<i32> {
        let field =
            self.checked(Field::new(call!(self, GetStaticFieldID, class.raw(), name.as_ptr(), c"I".as_ptr())))?;
        Some(call!(self, GetStaticIntField, class.raw(), field.raw()))
    }

    pub fn long_field(self, object: Object, field: Field) -> i64 {
        call!(self, GetLongField, object.raw(), field.raw())
    }

    pub fn method(self, class: Object, name: &CStr, signature: &CStr) -> Option<Method> {
        self.checked(Method::new(call!(self, GetMethodID, class.raw(), name.as_ptr(), signature.as_ptr())))
    }

    fn static_method(self, class: Object, name: &CStr, signature: &CStr) -> Option<Method> {
        self.checked(Method::new(call!(self, GetStaticMethodID, class.raw(), name.as_ptr(), signature.as_ptr())))
    }

    /// Calls a static method without parameters or result.
    pub fn run(self, class: Object, name: &CStr) -> Option<()> {
        let method = self.static_method(class, name, c"()V")?;
        call!(self, CallStaticVoidMethodA, class.raw(), method.raw(), ptr::null());
        call!(self, ExceptionClear);
        Some(())
    }

    pub fn current_thread(self, thread_class: Object) -> Option<Object> {
        let method = self.static_method(thread_class, c"currentThread", c"()Ljava/lang/Thread;")?;
        let thread = call!(self, CallStaticObjectMethodA, thread_class.raw(), method.raw(), ptr::null());
        call!(self, ExceptionClear);
        Object::new(thread)
    }

    /// Makes `function` the implementation of a native method.
    pub fn bind(self, class: Object, name: &CStr, signature: &CStr, function: usize) -> Option<()> {
        let [name, signature] = [name, signature].map(|text| text.as_ptr().cast_mut());
        let method = JNINativeMethod { name, signature, fnPtr: function as *mut c_void };
        self.checked((call!(self, RegisterNatives, class.raw(), &method, 1) == JNI_OK).then_some(()))
    }

    /// Fills `to` from a `long[]` that has as many elements from `start` on.
    pub fn copy_longs(self, array: Object, start: i32, to: &[AtomicU64]) {
        call!(self, GetLongArrayRegion, array.raw(), start, to.len() as i32, to.as_ptr().cast_mut().cast());
    }

    /// The UTF-8 in a byte array.
    pub fn text_in(self, array: Object) -> String {
        let length = call!(self, GetArrayLength, array.raw());
        let mut bytes = vec![0u8; length as usize];
        call!(self, GetByteArrayRegion, array.raw(), 0, length, bytes.as_mut_ptr().cast());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The content of a `String`.
    pub fn text(self, string: Object) -> Option<String> {
        let bytes = call!(self, GetStringUTFChars, string.raw(), ptr::null_mut());
        if bytes.is_null() {
            return self.checked(None);
        }
        // SAFETY: it is a C string until it is released.
        let text = ascribe_classfile::decode(unsafe { CStr::from_ptr(bytes) }.to_bytes()).into_owned();
        call!(self, ReleaseStringUTFChars, string.raw(), bytes);
        Some(text)
    }
}
