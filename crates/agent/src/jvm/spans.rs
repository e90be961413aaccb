//! `--span`: times each invocation of the methods that the user names.

use std::ffi::CStr;
use std::sync::{PoisonError, RwLock};

use ascribe_classfile::{Class, Editor, Error, Place, Type, access};
use ascribe_wire::{Head, Kind, NoteCode, now, pattern};

use super::helpers::{self, Native};
use super::transformer::Transformer;
use super::virtual_threads;
use crate::hotspot::instance::callback;
use crate::hotspot::jni::{Jni, Object};
use crate::memory;
use crate::session::Session;

const HELPER: &str = "java/lang/AscribeSpans";

/// By a span's number. They outlive sessions, since a call that is in progress at a detach keeps its code.
static NAMES: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub struct Spans;

fn send_of(session: &Session, name: &str, (start, end): (u64, u64), virtual_thread: Option<u64>) {
    let head = Head { kind: Kind::Span, value: end.saturating_sub(start), detail: start, text: name };
    let threads = [memory::thread_id() as u64, virtual_thread.unwrap_or(0)];
    if session.is_sampling() {
        session.send_with(&head, size_of_val(&threads), |encoder| encoder.numbers(&threads));
    }
}

/// Sends a span of the calling thread that ends now.
pub fn send(session: &Session, name: &str, start: u64) {
    send_of(session, name, (start, now()), None);
}

extern "C" fn on_begin(jni: Jni, _class: Object) -> u64 {
    let start = now();
    callback(|jvm, session| {
        virtual_threads::own_key(*jvm.jvmti.get()?, jni).map(|key| virtual_threads::enter_span(session, key, start))
    });
    start
}

extern "C" fn on_end(jni: Jni, _class: Object, span: u32, start: u64) {
    callback(|jvm, session| {
        let (end, key) = (now(), jvm.jvmti.get().and_then(|&jvmti| virtual_threads::own_key(jvmti, jni)));
        send_of(session, NAMES.read().ok()?.get(span as usize)?, (start, end), key);
        key.map(|key| virtual_threads::leave_span(session, key, end))
    });
}

pub fn names_class(patterns: &[String], class: &str) -> bool {
    let class = class.replace('/', ".");
    let mut classes = patterns.iter().filter_map(|span| Some(span.rsplit_once('.')?.0));
    classes.any(|wanted| pattern::names(wanted, &class))
}

fn number(name: &str) -> i32 {
    let mut names = NAMES.write().unwrap_or_else(PoisonError::into_inner);
    let index = names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.to_owned());
        names.len() - 1
    });
    index as i32
}

fn time(editor: &mut Editor, span: i32) {
    let start = editor.add_local(Type::LONG);
    editor.at(Place::Entry).call_static(HELPER, "begin", "()J").store(start);
    for exit in [Place::Return, Place::Unwind] {
        editor.at(exit).int(span).load(start).call_static(HELPER, "end", "(IJ)V");
    }
}

impl Transformer for Spans {
    fn purpose(&self) -> &'static str {
        "spans"
    }

    fn is_wanted(&self, session: &Session) -> bool {
        session.wants(|config| !config.spans.is_empty())
    }

    fn helpers(&self) -> &'static [&'static [u8]] {
        helpers::SPANS
    }

    fn required_helper(&self) -> Option<&'static CStr> {
        Some(c"java/lang/AscribeSpans")
    }

    fn natives(&self) -> Vec<Native> {
        vec![
            Native { class: HELPER, name: c"begin", signature: c"()J", function: on_begin as *const () },
            Native { class: HELPER, name: c"end", signature: c"(IJ)V", function: on_end as *const () },
        ]
    }

    fn wants(&self, session: &Session, class: &str) -> bool {
        session.wants(|config| names_class(&config.spans, class))
    }

    fn transform(&self, session: &Session, class: &mut Class) -> Result<(), Error> {
        let class_name = class.name().replace('/', ".");
        for index in 0..class.methods().len() {
            let method = &class.methods()[index];
            let name = format!("{class_name}.{}", method.name);
            // A bridge would time the same call twice.
            if method.is(access::BRIDGE)
                || !session.wants(|config| config.spans.iter().any(|span| pattern::names(span, &name)))
            {
                continue;
            } else if method.is(access::NATIVE) {
                self.failed(session, &name, "it is native");
            } else if let Err(error) = class.edit(index, |editor| time(editor, number(&name))) {
                self.failed(session, &name, &error.to_string());
            }
        }
        Ok(())
    }

    fn failed(&self, session: &Session, class: &str, reason: &str) {
        session.list(NoteCode::NotRewritten, &format!("{} is not timed: {reason}", class.replace('/', ".")));
    }
}
