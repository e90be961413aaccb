//! Scopes in async code: one around each poll, and a spawned task keeps the tag of the node that spawned it.

use std::any::Any;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use ascribe_tags::Tag;
use datafusion::common::runtime::{JoinSetTracer, JoinSetTracerError, set_join_set_tracer};
use futures::future::BoxFuture;

type Output = Box<dyn Any + Send>;

thread_local!(static CURRENT: Cell<Tag> = const { Cell::new(Tag::ROOT) });

pub fn scope<T>(tag: Tag, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(tag);
    let result = tag.scope(work);
    CURRENT.set(outer);
    result
}

pub async fn each_poll<T>(tag: Tag, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| scope(tag, || future.as_mut().poll(context))).await
}

pub fn inherit_tags() -> Result<(), JoinSetTracerError> {
    set_join_set_tracer(&Inheritance)
}

struct Inheritance;

impl JoinSetTracer for Inheritance {
    fn trace_future(&self, future: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        Box::pin(each_poll(CURRENT.get(), future))
    }

    fn trace_block(&self, work: Box<dyn FnOnce() -> Output + Send>) -> Box<dyn FnOnce() -> Output + Send> {
        let tag = CURRENT.get();
        Box::new(move || scope(tag, work))
    }
}
