//! From the catalog to the journal.

use std::sync::{Arc, Mutex, PoisonError};

use ascribe_linux::clock;
use ascribe_model::{Diagnostic, Total};

use super::catalog::Catalog;
use super::chunks::Chunks;
use crate::error::Error;

/// Values come from the target too, and sums of them must not overflow.
pub fn bounded(value: u64) -> i64 {
    value.min(1 << 50) as i64
}

pub struct Store {
    pub chunks: Chunks,
    pub catalog: Catalog,
    /// When the current chunk began, on the monotonic clock. Zero for the first.
    pub chunk_began: u64,
    later_warnings: Arc<Mutex<Vec<Diagnostic>>>,
    epoch_offset: i64,
    own_cpu: u64,
}

impl Store {
    pub fn new(chunks: Chunks, later_warnings: Arc<Mutex<Vec<Diagnostic>>>) -> Self {
        Self {
            chunks,
            catalog: Catalog::default(),
            chunk_began: 0,
            later_warnings,
            epoch_offset: clock::epoch_offset(),
            own_cpu: 0,
        }
    }

    /// From the monotonic clock to the profile's.
    pub fn since_epoch(&self, time: u64) -> i64 {
        (time.min(1 << 62) as i64).saturating_add(self.epoch_offset)
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let mut batch = self.catalog.take_batch();
        let own_cpu = clock::process_cpu(std::process::id()).unwrap_or(0).max(self.own_cpu);
        batch.totals.push(Total::new(Total::RECORDER_CPU, bounded(own_cpu - self.own_cpu)));
        self.own_cpu = own_cpu;
        batch.diagnostics.append(&mut self.later_warnings.lock().unwrap_or_else(PoisonError::into_inner));
        self.chunks.append(&batch)
    }

    /// Returns whether a new chunk has begun.
    pub fn rotate_if_due(&mut self) -> Result<bool, Error> {
        let Some(began) = self.chunks.rotate_if_due(self.epoch_offset)? else { return Ok(false) };
        self.chunk_began = began;
        self.catalog.start_over();
        Ok(true)
    }
}
