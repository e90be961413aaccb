//! `-e calls` in a JVM: every method gets a probe, and those that cannot have one are counted where they are called.

mod catalog;
mod class_path;
mod probes;
mod stacks;
mod writers;

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex, OnceLock};

use ascribe_classfile::{Class, Error, access};
use ascribe_wire::NoteCode;
use ascribe_wire::calls::Config;

use super::helpers::{self, Native};
use super::transformer::{self, Transformer};
use crate::entry::lock;
use crate::hotspot::instance::{JVM, Jvm};
use crate::hotspot::jni::Jni;
use crate::hotspot::jvmti::{Capability, Event, Jvmti};
use crate::session::Session;
use catalog::Catalog;
use class_path::ClassPath;
use probes::{HELPER, HELPER_TYPE, THREAD};
pub use stacks::EnlargedStack;

static HAS_FIELD: AtomicBool = AtomicBool::new(false);
static CATALOG: OnceLock<Mutex<Catalog>> = OnceLock::new();

pub struct Calls;

fn is_jdk_8() -> bool {
    JVM.get().is_some_and(|jvm| jvm.structs.version() == Some(8))
}

fn config(session: &Session) -> Option<&Config> {
    session.config.calls.as_ref().filter(|_| session.arena().is_some())
}

/// Does what is possible only before the JVM starts.
pub fn prepare(jvm: &Jvm, session: &Session) -> Option<()> {
    config(session).filter(|_| !helpers::CALLS.is_empty())?;
    // The early hook rules out class data sharing, without which these options end the JVM.
    if [c"-Xshare:on", c"-XX:AOTMode=on"].iter().any(|option| jvm.structs.has_option(option) == Some(true)) {
        let message = "calls are not recorded: leave out -Xshare:on and -XX:AOTMode=on";
        session.note(NoteCode::RewriteFailed, message);
        return None;
    }
    // Compiled code would otherwise stop constructing the exceptions that it throws often.
    jvm.structs.switch_by_default(c"OmitStackTraceInFastThrow", false);
    if is_jdk_8() {
        // Collections call these through interfaces, where no call site could count them.
        jvm.structs.set_text_by_default(c"DisableIntrinsic", c"_equals,_compareTo,_indexOf");
    }
    // A loaded class cannot gain a field, and `Thread` loads before the ordinary hook sees anything.
    let jvmti = Jvmti::new(jvm.vm)?;
    jvmti.add(Capability::AllClassHookEvents)?;
    jvmti.add(Capability::EarlyClassHookEvents);
    jvmti.set_callbacks(&[(Event::ClassFileLoadHook, transformer::on_class_file::<ThreadField> as *const ())]);
    jvmti.switch(Event::ClassFileLoadHook, true)
}

struct ThreadField;

impl transformer::Hook for ThreadField {
    fn rewrite(_: &Session, _: transformer::Loader, name: &str, original: &[u8]) -> Option<Vec<u8>> {
        if name != THREAD {
            return None;
        }
        let mut class = Class::parse(original).ok()?;
        class.add_field(access::SYNTHETIC, "ascribeCalls", HELPER_TYPE);
        class.to_bytes().ok().inspect(|_| HAS_FIELD.store(true, SeqCst))
    }
}

/// The helper, with the running JDK's names in place of its stubs.
fn adapted_helper() -> Option<&'static [u8]> {
    let mut classes = helpers::CALLS.iter().filter_map(|file| Class::parse(file).ok());
    let mut class = classes.find(|class| class.name() == HELPER)?;
    let (unsafe_class, dont_inline) = match is_jdk_8() {
        true => ("sun/misc/Unsafe", "java/lang/invoke/DontInline"),
        false => ("jdk/internal/misc/Unsafe", "jdk/internal/vm/annotation/DontInline"),
    };
    for (stub, real) in [("Thread", THREAD), ("Unsafe", unsafe_class), ("DontInline", dont_inline)] {
        class.rename(&format!("java/lang/AscribeStubs${stub}"), real);
    }
    Some(class.to_bytes().ok()?.leak())
}

impl Transformer for Calls {
    fn purpose(&self) -> &'static str {
        "calls"
    }

    fn is_wanted(&self, session: &Session) -> bool {
        config(session).is_some()
    }

    fn helpers(&self) -> &'static [&'static [u8]] {
        static ADAPTED: LazyLock<Option<&[u8]>> = LazyLock::new(adapted_helper);
        ADAPTED.as_slice()
    }

    fn required_helper(&self) -> Option<&'static CStr> {
        Some(c"java/lang/AscribeCalls")
    }

    fn natives(&self) -> Vec<Native> {
        writers::natives()
    }

    fn start(&self, session: &Session, jni: Jni) {
        let start = || {
            let (arena, jvmti) = (session.arena().filter(|_| HAS_FIELD.load(SeqCst))?, *JVM.get()?.jvmti.get()?);
            let arena = writers::start(jni, arena, config(session)?.builder)?;
            jni.run(helpers::class(HELPER)?, c"start")?;
            CATALOG.set(Mutex::new(Catalog::new(arena, ClassPath::open(jvmti), is_jdk_8()))).ok()
        };
        if start().is_none() {
            let message = "calls are not recorded: this JVM's classes could not be rewritten. It may be too new";
            session.note(NoteCode::RewriteFailed, message);
        }
    }

    fn wants(&self, _: &Session, class: &str) -> bool {
        // Only JDK 8 shows the hook the classes behind lambdas and method handles.
        let form = class.strip_prefix("java/lang/invoke/LambdaForm$");
        let is_hidden = class.contains("$$Lambda$") || matches!(form, Some("MH" | "DMH" | "BMH" | "NFI"));
        CATALOG.get().is_some() && !is_hidden && class != "jdk/internal/vm/Continuation"
    }

    fn transform(&self, session: &Session, class: &mut Class) -> Result<(), Error> {
        if let Some((catalog, config)) = CATALOG.get().zip(config(session)) {
            for (what, reason) in probes::insert(class, &mut lock(catalog), config) {
                self.failed(session, &what, &reason);
            }
        }
        Ok(())
    }

    fn failed(&self, session: &Session, class: &str, reason: &str) {
        session.list(NoteCode::NotRewritten, &format!("{} is not counted: {reason}", class.replace('/', ".")));
    }
}
