//! One metric's events while they are loaded: kept, or added up as they come.

use ascribe_model::{Metric, metric};
use rustc_hash::FxHashMap;

use crate::events::{Row, Series};
use crate::levels::SummedChanges;
use crate::sorter::Sorter;
use crate::{Detail, LoadError, Window, pool};

/// A value and its samples.
type Sum = (i64, i64);

pub(crate) struct SeriesBuilder {
    pub series: Series,
    log: Option<Sorter<Row>>,
    is_pooled: bool,
    /// For a level, in place of the other sums.
    changes: Option<SummedChanges>,
    /// Nothing while no event has been added up.
    window: Option<Window>,
    /// Inside the window and outside it, by context and stack.
    by_stack: [FxHashMap<(u32, u32), Sum>; 2],
    by_context: Vec<[Sum; 2]>,
    /// Bounds every sum of these events, so that no query has to check for overflow.
    magnitude: u64,
}

impl SeriesBuilder {
    pub fn new(Metric { name, unit, .. }: Metric) -> Self {
        let is_pooled = pool::METRICS.contains(&&*name);
        let (window, by_stack, by_context) = Default::default();
        let changes = metric::LEVELS.contains(&&*name).then(SummedChanges::new);
        Self {
            series: Series::new(name, unit),
            log: None,
            is_pooled,
            changes,
            window,
            by_stack,
            by_context,
            magnitude: 0,
        }
    }

    /// From now on, events that are added up are also kept in a file.
    pub fn start_log(&mut self) {
        self.log.get_or_insert_with(|| Sorter::new(|row| (row.time, 0)));
    }

    /// `holder` is the context that the row's own may share its sums by stack with.
    #[inline]
    pub fn add(&mut self, row: Row, holder: u32, detail: Detail) -> Result<(), LoadError> {
        self.magnitude = self.magnitude.saturating_add(row.value.unsigned_abs().max(row.samples.unsigned_abs()));
        if self.magnitude > i64::MAX as u64 {
            return Err(LoadError::Overflow(self.series.name.clone()));
        }
        let Detail::Sums(window) = detail else {
            self.series.push(row);
            return Ok(());
        };
        if let Some(changes) = &mut self.changes {
            changes.add(row, window);
            return Ok(());
        }
        self.window = Some(window);
        if let Some(log) = &mut self.log {
            log.push(row);
        }
        let portion = |amount| window.portion(row.time, row.duration, amount);
        let inside = (portion(row.value), portion(row.samples));
        let key = (if self.is_pooled { holder } else { row.context }, row.stack);
        if self.by_context.len() <= row.context as usize {
            self.by_context.resize(row.context as usize + 1, Default::default());
        }
        self.add_part(0, key, row.context, inside);
        self.add_part(1, key, row.context, (row.value - inside.0, row.samples - inside.1));
        Ok(())
    }

    #[inline(always)]
    fn add_part(&mut self, side: usize, key: (u32, u32), context: u32, part: Sum) {
        let add = |sum: &mut Sum| *sum = (sum.0 + part.0, sum.1 + part.1);
        if part != (0, 0) {
            add(self.by_stack[side].entry(key).or_default());
            add(&mut self.by_context[context as usize][side]);
        }
    }

    pub fn finish(mut self) -> Series {
        for row in self.changes.into_iter().flat_map(SummedChanges::into_rows) {
            self.series.push(row);
        }
        let Some(window) = self.window else { return self.series };
        self.series.log = self.log.map(Sorter::finish);
        let [mut whole, mut inside] = [Window::ALL, window].map(|window| self.series.by_context_in(window));
        for (sums, sides) in [(&mut whole, 2), (&mut inside, 1)] {
            sums.resize(sums.len().max(self.by_context.len()), (0, 0));
            for (sum, parts) in sums.iter_mut().zip(&self.by_context) {
                *sum = parts[..sides].iter().fold(*sum, |sum, part| (sum.0 + part.0, sum.1 + part.1));
            }
        }
        let time_outside = if window.from > i64::MIN { i64::MIN } else { window.to };
        for (time, sums) in [window.from, time_outside].into_iter().zip(self.by_stack) {
            for ((context, stack), (value, samples)) in sums {
                self.series.push(Row { time, duration: 0, value, samples, context, stack });
            }
        }
        self.series.set_by_context(whole, window, inside);
        self.series
    }
}
