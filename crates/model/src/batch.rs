//! Rows on their way into or out of a profile.

use crate::plan::{Listing, Operator, QueryRun, Region, StageRun};
use crate::{Attributes, Diagnostic, Event, Frame, Id, Metric, Mode, Node, Symbol, Total, Track};

/// New rows of every table. A row refers only to rows of this batch or of earlier ones.
/// A row with an id may be repeated in a later batch, since a writer need not remember all that it wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub symbols: Vec<Symbol>,
    pub frames: Vec<Frame>,
    pub nodes: Vec<Node>,
    pub tracks: Vec<Track>,
    pub metrics: Vec<Metric>,
    pub attributes: Vec<Attributes>,
    pub events: Vec<Event>,
    pub diagnostics: Vec<Diagnostic>,
    pub totals: Vec<Total>,
    pub queries: Vec<QueryRun>,
    pub stages: Vec<StageRun>,
    pub operators: Vec<Operator>,
    pub listings: Vec<Listing>,
    pub regions: Vec<Region>,
}

impl Batch {
    /// Adds a symbol and one frame in it, and returns the frame's id.
    pub fn define(&mut self, symbol: Symbol, line: u32, mode: Mode) -> Id {
        let frame = Frame::new(symbol.id, line, mode);
        self.symbols.push(symbol);
        self.frames.push(frame);
        frame.id
    }

    /// Moves the rows that describe queries from `other` to this batch.
    pub fn take_plans(&mut self, other: &mut Self) {
        self.queries.append(&mut other.queries);
        self.stages.append(&mut other.stages);
        self.operators.append(&mut other.operators);
        self.listings.append(&mut other.listings);
        self.regions.append(&mut other.regions);
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
