//! The one step that gives sampled events their operator. An engine is a module here, and one line in [`all`].

mod spark;
mod tags;

use ascribe_model::{Id, Symbol};

use super::catalog::Catalog;
use crate::Options;
use crate::decode::{Entry, Report};

/// An event with a stack.
pub(super) struct Sampled<'a> {
    pub track: Id,
    pub entry: &'a Entry,
    /// Root first.
    pub frames: &'a [Id],
}

pub(super) struct Attribution {
    /// Outermost first.
    pub path: Vec<Symbol>,
    pub attributes: Vec<(String, String)>,
}

pub(super) trait Attributor {
    /// Sees each report before its entries.
    fn learn(&mut self, report: &Report, catalog: &mut Catalog);

    fn attribute(&mut self, sampled: &Sampled, catalog: &mut Catalog) -> Option<Attribution>;
}

/// The first that answers decides.
pub(super) fn all(options: &Options) -> Vec<Box<dyn Attributor>> {
    vec![Box::<tags::Tags>::default(), Box::new(ascribe_dataflow::Spark::new(options.redact))]
}
