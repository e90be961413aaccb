//! What gives events their operators.

use ascribe_model::{Id, Symbol, Track};

use crate::sink::{Entry, Sink};
use crate::symbolize::catalog::Catalog;

/// An event with a stack.
pub struct Sampled<'a> {
    pub track: &'a Track,
    pub entry: &'a Entry,
    /// Root first.
    pub frames: &'a [Id],
}

#[derive(Default)]
pub struct Attribution {
    /// Outermost first.
    pub path: Vec<Symbol>,
    pub attributes: Vec<(String, String)>,
}

pub trait Attributor {
    fn notice_library(&mut self, _file_name: &str) {}

    /// Sees each batch before its entries.
    fn learn(&mut self, sink: &Sink, catalog: &mut Catalog);

    fn attribute(&mut self, sampled: &Sampled, catalog: &mut Catalog) -> Option<Attribution>;
}
