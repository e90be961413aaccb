//! An external merge sort, for what must see each event in some order and may not hold them all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{env, io};

use bytemuck::Pod;
use rustix::process::{Resource, getrlimit};

/// How much is sorted in memory, and how much of the file a merge holds.
const BUFFER_BYTES: usize = 256 << 10;
const SMALLEST_READ_BYTES: usize = 512;

type Key = (i64, i64);

/// Records with equal keys keep their order. Where no file can be written, they all stay in memory.
pub(crate) struct Sorter<T> {
    key: fn(&T) -> Key,
    held: Vec<T>,
    file: Option<Arc<File>>,
    run_length: usize,
    /// The sorted runs in the file, as indexes of records.
    stored: Vec<Range<usize>>,
}

fn temporary_file() -> io::Result<File> {
    // Passing the limit would end this process with SIGXFSZ.
    if getrlimit(Resource::Fsize).current.is_some() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // /tmp is often kept in memory.
    tempfile::tempfile_in(env::var_os("TMPDIR").unwrap_or("/var/tmp".into())).or_else(|_| tempfile::tempfile())
}

impl<T: Pod> Sorter<T> {
    pub fn new(key: fn(&T) -> Key) -> Self {
        Self { key, held: Vec::new(), file: None, run_length: BUFFER_BYTES / size_of::<T>(), stored: Vec::new() }
    }

    pub fn push(&mut self, record: T) {
        self.held.push(record);
        // After a failure the length is never met again.
        if self.held.len() == self.run_length {
            let _ = self.store();
        }
    }

    fn store(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(temporary_file()?)),
        };
        self.held.sort_by_key(self.key);
        let start = self.stored.last().map_or(0, |run| run.end);
        file.write_all_at(bytemuck::cast_slice(&self.held), (start * size_of::<T>()) as u64)?;
        self.stored.push(start..start + self.held.len());
        self.held.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Sorted<T> {
        if self.stored.is_empty() || self.store().is_err() {
            self.held.sort_by_key(self.key);
        }
        Sorted { key: self.key, file: self.file, stored: self.stored, held: self.held.into() }
    }
}

#[derive(Clone)]
pub(crate) struct Sorted<T> {
    key: fn(&T) -> Key,
    file: Option<Arc<File>>,
    stored: Vec<Range<usize>>,
    /// The last run, if it is the only one or could not be stored.
    held: Arc<[T]>,
}

impl<T: Pod> Sorted<T> {
    pub fn iter(&self) -> Merge<T> {
        let ranges = self.stored.iter().cloned().chain(std::iter::once(0..self.held.len()));
        let runs = ranges.map(|unread| Run { unread, buffer: Vec::new() }).collect();
        let mut merge = Merge { sorted: self.clone(), runs, heads: BinaryHeap::new() };
        for (index, run) in merge.runs.iter_mut().enumerate() {
            if let Some(key) = self.next_key(index, run) {
                merge.heads.push(Reverse((key, index)));
            }
        }
        merge
    }

    /// Fills the run's buffer if that is empty.
    fn next_key(&self, index: usize, run: &mut Run<T>) -> Option<Key> {
        if run.buffer.is_empty() {
            let bytes = SMALLEST_READ_BYTES.max(BUFFER_BYTES / (self.stored.len() + 1));
            let (start, count) = (run.unread.start, run.unread.len().min(bytes / size_of::<T>()));
            run.unread.start += count;
            run.buffer.resize(count, T::zeroed());
            match &self.file {
                Some(file) if index < self.stored.len() => file
                    .read_exact_at(bytemuck::cast_slice_mut(&mut run.buffer), (start * size_of::<T>()) as u64)
                    .expect("a file without a name keeps what was written to it"),
                _ => run.buffer.copy_from_slice(&self.held[start..][..count]),
            }
            run.buffer.reverse();
        }
        run.buffer.last().map(self.key)
    }
}

struct Run<T> {
    unread: Range<usize>,
    /// The next record is the last.
    buffer: Vec<T>,
}

pub(crate) struct Merge<T> {
    sorted: Sorted<T>,
    runs: Vec<Run<T>>,
    /// Each run's next key, and its index.
    heads: BinaryHeap<Reverse<(Key, usize)>>,
}

impl<T: Pod> Iterator for Merge<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut head = self.heads.peek_mut()?;
        let Reverse((_, index)) = *head;
        let record = self.runs[index].buffer.pop();
        match self.sorted.next_key(index, &mut self.runs[index]) {
            Some(key) => *head = Reverse((key, index)),
            None => _ = PeekMut::pop(head),
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_a_stable_sort_does_even_when_the_disk_fills() {
        for (count, fails_at) in [(0, None), (7, None), (1000, None), (1003, None), (1003, Some(0)), (1003, Some(450))]
        {
            let mut records: Vec<[i64; 2]> = (0..count).map(|index| [index * 7919 % 101, index]).collect();
            let mut sorter = Sorter { run_length: 100, ..Sorter::new(|record: &[i64; 2]| (record[0], 0)) };
            for &record in &records {
                if fails_at == Some(record[1]) {
                    let file = sorter.file.take().unwrap_or_else(|| Arc::new(temporary_file().unwrap()));
                    let read_only = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)));
                    sorter.file = Some(Arc::new(read_only.unwrap()));
                }
                sorter.push(record);
            }
            assert_eq!(sorter.stored.len() as i64, fails_at.unwrap_or(count) / 100);
            records.sort_by_key(|record| record[0]);
            assert_eq!(Vec::from_iter(sorter.finish().iter()), records);
        }
    }
}
