//! The events of one metric, in columns.

use ascribe_model::Unit;

/// An event with its ids turned into indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub time: i64,
    /// Zero for an instant.
    pub duration: i64,
    pub value: i64,
    pub samples: i64,
    /// Stands for the track, the attributes and every path but the call stack, which seldom vary.
    pub context: u32,
    pub code: u32,
}

/// Takes no memory for a tail of rows that equal the usual value, and four bytes a row while values are small.
struct Column {
    usual: i64,
    narrow: Vec<u32>,
    wide: Vec<i64>,
}

impl Column {
    fn new(usual: u32) -> Self {
        Self { usual: usual.into(), narrow: Vec::new(), wide: Vec::new() }
    }

    #[inline]
    fn get(&self, row: usize) -> i64 {
        match self.narrow.get(row) {
            Some(&value) => value.into(),
            None => self.wide.get(row - self.narrow.len()).copied().unwrap_or(self.usual),
        }
    }

    #[inline]
    fn push(&mut self, row: usize, value: i64) {
        match u32::try_from(value) {
            _ if value == self.usual => {}
            Ok(value) if self.wide.is_empty() => {
                self.narrow.resize(row, self.usual as u32);
                self.narrow.push(value);
            }
            _ => {
                self.wide.resize(row - self.narrow.len(), self.usual);
                self.wide.push(value);
            }
        }
    }
}

pub(crate) struct Series {
    pub name: String,
    pub unit: Unit,
    /// Time, context and code.
    keys: Vec<(i64, u32, u32)>,
    durations: Column,
    values: Column,
    samples: Column,
}

impl Series {
    pub fn new(name: String, unit: Unit) -> Self {
        Self {
            name,
            unit,
            keys: Vec::new(),
            durations: Column::new(0),
            values: Column::new(0),
            samples: Column::new(1),
        }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        let index = self.keys.len();
        if index == 0 {
            // Samples at a fixed interval mostly weigh the same.
            self.values = Column::new(row.value.try_into().unwrap_or(0));
        }
        self.keys.push((row.time, row.context, row.code));
        self.durations.push(index, row.duration);
        self.values.push(index, row.value);
        self.samples.push(index, row.samples);
    }

    #[inline]
    pub fn row(&self, index: usize) -> Row {
        let (time, context, code) = self.keys[index];
        let (duration, value) = (self.durations.get(index), self.values.get(index));
        Row { time, duration, value, samples: self.samples.get(index), context, code }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        (0..self.count()).map(|index| self.row(index))
    }
}
