//! The native methods of `ascribe.Tag`. A JVM looks for a method that no library has bound in its agents.

use ascribe_wire::tags::TagFact;

use super::spans;
use crate::entry::guarded;
use crate::hotspot::instance::callback;
use crate::hotspot::jni::{Jni, Object};
use crate::tags::{count_rows, define, send};

#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Tag_define(jni: Jni, _: Object, parent: u64, level: Object, name: Object) -> u64 {
    guarded(|| define(parent, jni.text_in(level).as_bytes(), jni.text_in(name).as_bytes())).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Tag_mapLines(jni: Jni, _: Object, tag: u64, class: Object, first: i32, last: i32) {
    let [first, last] = [first, last].map(|line| line.max(0) as u64);
    guarded(|| send(tag, TagFact::Lines { class: jni.text_in(class), first, last }));
}

#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Tag_countRows(_: Jni, _: Object, tag: u64, rows: u64) {
    count_rows(tag, rows);
}

#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Tag_switchTo(_: Jni, _: Object, tag: u64) {
    guarded(|| send(tag, TagFact::Current));
}

#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Tag_span(jni: Jni, _: Object, name: Object, start: u64) {
    callback(|_, session| spans::send(session, &jni.text_in(name), start));
}
