//! Go. Its frames are native ones that have a table of their own, and the `native` crate names them from that.

mod arch;
mod frames;
mod switches;

use std::sync::Arc;

use ascribe_native::GoTable;
use frames::GoFrames;

use super::interface::{Clue, FrameWalker, Runtime, RuntimeProperties, RuntimeSnapshot, Target};
use crate::notes::Notes;

#[derive(Clone)]
struct Go {
    table: Arc<GoTable>,
    bias: u64,
}

pub fn detect(clue: Clue) -> Option<Box<dyn Runtime>> {
    let Clue::Running { module, bias, .. } = clue else { return None };
    Some(Box::new(Go { table: Arc::new(GoTable::of(module)?), bias }))
}

impl Runtime for Go {
    fn properties(&self) -> RuntimeProperties {
        RuntimeProperties { switches_stacks: true, ..RuntimeProperties::default() }
    }

    fn update(&mut self, _: &mut Target, _: bool, _: &mut Notes) {}

    fn snapshot(&self) -> Option<Arc<dyn RuntimeSnapshot>> {
        Some(Arc::new(self.clone()))
    }
}

impl RuntimeSnapshot for Go {
    fn frame_walker(&self) -> Box<dyn FrameWalker> {
        Box::new(GoFrames::new(&self.table, self.bias))
    }
}
