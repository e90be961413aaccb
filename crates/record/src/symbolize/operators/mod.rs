//! The one step that gives sampled events their operator: from the tagging API, or else from a dataflow engine.

mod attributor;
mod engines;
mod tags;

pub use attributor::{Attribution, Attributor, Sampled};

use crate::options::Options;

/// The first that answers decides.
pub fn all(options: &Options) -> Vec<Box<dyn Attributor>> {
    vec![Box::<tags::Tags>::default(), Box::new(ascribe_dataflow::Engines::new(options.redact))]
}
