//! The write thread's loop.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ascribe_linux::proc;
use ascribe_model::{Batch, Total};

use super::chunks::Chunks;
use super::devices::DeviceWriter;
use super::entries::EntryWriter;
use super::frames::Namer;
use super::open_levels::OpenLevels;
use super::store::{Store, bounded};
use super::trees::TreeWriter;
use crate::error::Error;
use crate::options::Options;
use crate::sink::DecodedBatch;

/// A little less than the decoder waits between two batches, so that each of those is flushed as it comes.
const FLUSH_EVERY: Duration = Duration::from_millis(350);
const LONGEST_WAIT: Duration = Duration::from_millis(600);
const SHED_EVERY: Duration = Duration::from_secs(2);

pub struct ProfileWriter {
    store: Store,
    namer: Namer,
    entries: EntryWriter,
    /// Only with `--rotate`.
    open_levels: Option<OpenLevels>,
    trees: TreeWriter,
    devices: DeviceWriter,
}

impl ProfileWriter {
    pub fn new(chunks: Chunks, options: &Options, sees_kernel: bool) -> Self {
        Self {
            store: Store::new(chunks, options.later_warnings.clone()),
            namer: Namer::new(sees_kernel),
            entries: EntryWriter::new(options),
            open_levels: options.rotation.as_ref().map(|_| OpenLevels::default()),
            trees: TreeWriter::default(),
            devices: DeviceWriter::default(),
        }
    }

    pub fn write(
        &mut self,
        DecodedBatch { mut sink, modules, processes, receipt: _receipt }: DecodedBatch,
    ) -> Result<(), Error> {
        let Self { store, namer, entries, .. } = self;
        for (process, definitions) in std::mem::take(&mut sink.discoveries.definitions) {
            namer.define_managed(process, definitions, &mut store.catalog);
        }
        for attributor in &mut entries.attributors {
            for module in &modules.new {
                attributor.notice_library(&module.name());
            }
            attributor.learn(&sink, &mut store.catalog);
        }
        entries.regions.notice_modules(&modules.new);
        sink.notes.append(&mut sink.discoveries.notes);
        store.catalog.define(Batch {
            tracks: processes.renamed_tracks,
            metrics: sink.metrics,
            diagnostics: sink.notes.take(),
            totals: sink.totals,
            ..Batch::default()
        });
        namer.learn(modules.new, sink.discoveries.jit_maps);
        for trace in &sink.early_traces {
            namer.prepare_trace(trace, &mut store.catalog);
        }

        for (process, labels) in processes.labels {
            entries.label(process, labels);
        }
        entries.regions.observe(&sink.entries, namer, &mut store.catalog);
        for (track, entry) in &sink.entries {
            let event = entries.write(track, entry, namer, store);
            if let Some(levels) = &mut self.open_levels {
                levels.add(track, entry, event);
            }
        }
        for reading in sink.readings {
            self.trees.write(reading, namer, store)?;
        }
        self.devices.write(&sink.device_events, (&mut entries.variables, &entries.regions), namer, store);

        store.catalog.forget_tracks(&processes.ended_tracks);
        for process in processes.ended_processes {
            namer.forget_process(process);
            entries.forget_labels(process);
            if let Some(levels) = &mut self.open_levels {
                levels.note_ended(process);
            }
        }
        entries.variables.forget_modules(&modules.released);
        for module in modules.released {
            namer.forget_module(module);
        }
        namer.release_retired_frames(&mut store.catalog);
        Ok(())
    }

    /// Loads native symbols while another thread loads the kernel's, so that a short command does not wait for both.
    fn write_first(&mut self, batches: &Receiver<DecodedBatch>) -> Result<(), Error> {
        let Ok(batch) = batches.recv() else { return Ok(()) };
        self.namer.prepare(&batch, &mut self.store.catalog);
        self.write(batch)?;
        self.flush()
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.store.flush()?;
        if !self.store.rotate_if_due()? {
            return Ok(());
        }
        self.trees.start_over();
        if let Some(levels) = &mut self.open_levels {
            for (track, entry) in levels.take_openings(self.store.chunk_began) {
                levels.add(&track, &entry, self.entries.write(&track, &entry, &mut self.namer, &mut self.store));
            }
        }
        self.store.flush()
    }

    pub fn seal(mut self) -> Result<(), Error> {
        let peak = proc::peak_memory().map(|bytes| Total::new(Total::RECORDER_PEAK_MEMORY, bounded(bytes)));
        self.store.catalog.define(Batch { totals: peak.into_iter().collect(), ..Batch::default() });
        self.store.flush()?;
        drop((self.store.catalog, self.namer));
        proc::return_free_heap();
        self.store.chunks.seal()
    }

    pub fn run(mut self, batches: Receiver<DecodedBatch>) -> Result<(), Error> {
        let mut flush_at = Instant::now() + FLUSH_EVERY;
        let mut shed_at = Instant::now() + SHED_EVERY;
        self.write_first(&batches)?;
        loop {
            match batches.recv_timeout(LONGEST_WAIT) {
                Ok(batch) => self.write(batch)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.seal(),
            }
            if Instant::now() >= flush_at {
                flush_at = Instant::now() + FLUSH_EVERY;
                self.flush()?;
            }
            if Instant::now() >= shed_at {
                shed_at = Instant::now() + SHED_EVERY;
                self.namer.shed_memory();
                proc::return_free_heap();
            }
        }
    }
}
