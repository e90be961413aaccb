//! Sets the implementation of a native method in one of the JDK's packages.
//!
//! HotSpot prints a warning when `RegisterNatives` does that, unless a Java method of the boot loader called the
//! native code that asks. So the request passes through a small class that the agent defines there.

use std::ffi::CStr;
use std::sync::{Mutex, OnceLock};

use crate::entry::{guarded, lock};
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::{Jni, Object};
use crate::{libraries, memory};

/// `final class ascribe.Rebind { static native void bind(); static void run() { bind(); } }`
const CLASS_FILE: &[&[u8]] = &[
    b"\xca\xfe\xba\xbe\0\0\0\x34",
    // The constant pool.
    b"\0\x0b",
    b"\x01\0\x0eascribe/Rebind",   // 1
    b"\x07\0\x01",                 // 2: the class named by 1
    b"\x01\0\x10java/lang/Object", // 3
    b"\x07\0\x03",                 // 4: the class named by 3
    b"\x01\0\x03run",              // 5
    b"\x01\0\x03()V",              // 6
    b"\x01\0\x04bind",             // 7
    b"\x0c\0\x07\0\x06",           // 8: the name 7 with the type 6
    b"\x0a\0\x02\0\x08",           // 9: the method 8 of the class 2
    b"\x01\0\x04Code",             // 10
    // Final and synthetic; this class; its superclass; no interfaces; no fields; two methods.
    b"\x10\x30\0\x02\0\x04\0\0\0\0\0\x02",
    // Static and native: bind.
    b"\x01\x08\0\x07\0\x06\0\0",
    // Static: run, with 16 bytes of Code: no stack, no locals, `invokestatic 9; return`, no handlers, no attributes.
    b"\0\x08\0\x05\0\x06\0\x01\0\x0a\0\0\0\x10",
    b"\0\0\0\0\0\0\0\x04\xb8\0\x09\xb1\0\0\0\0",
    // No attributes of the class.
    b"\0\0",
];

/// The binding that `on_bind` is to make. It takes it away on success.
static REQUEST: Mutex<Option<(Object, &CStr, &CStr, usize)>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub struct NativeMethod {
    class: Object,
    name: &'static CStr,
    signature: &'static CStr,
    /// The address of the implementation that it had when it was found.
    pub original: usize,
}

impl NativeMethod {
    pub fn find(jvm: &Jvm, jni: Jni, class: Object, name: &'static CStr, signature: &'static CStr) -> Option<Self> {
        // HotSpot keeps a native method's function in the word after its Method.
        let original = memory::word(jni.method(class, name, signature)?.address()? + jvm.structs.size(c"Method")?)?;
        libraries::library_at(original as *const _)?;
        Some(NativeMethod { class: jni.new_global(class)?, name, signature, original })
    }

    pub fn bind(&self, jni: Jni, function: usize) -> Option<()> {
        bind(jni, self.class, self.name, self.signature, function)
    }
}

/// `class` must be a global reference.
pub fn bind(jni: Jni, class: Object, name: &'static CStr, signature: &'static CStr, function: usize) -> Option<()> {
    let own_class = own_class(jni)?;
    *lock(&REQUEST) = Some((class, name, signature, function));
    jni.run(own_class, c"run")?;
    lock(&REQUEST).take().is_none().then_some(())
}

/// The class that the agent defines, once.
pub fn own_class(jni: Jni) -> Option<Object> {
    static CLASS: OnceLock<Option<Object>> = OnceLock::new();
    *CLASS.get_or_init(|| {
        let class = jni.define_class(&CLASS_FILE.concat())?;
        jni.bind(class, c"bind", c"()V", on_bind as *const () as usize).map(|()| class)
    })
}

extern "C" fn on_bind(jni: Jni, _class: Object) {
    guarded(|| {
        lock(&REQUEST)
            .take_if(|&mut (class, name, signature, function)| jni.bind(class, name, signature, function).is_some())
    });
}
