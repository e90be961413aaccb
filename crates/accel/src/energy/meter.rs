//! An energy meter, and what is read of it.

/// What a meter measures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Processor,
    Uuid(Vec<u8>),
    /// Domain, bus, device and function.
    Pci([u64; 4]),
    Other,
}

pub(super) enum Reading {
    /// Microjoules so far. The count starts again after `wraps_at`, if that is known.
    Energy {
        total: u64,
        wraps_at: Option<u64>,
    },
    Microwatts(u64),
}

pub(super) struct Meter {
    pub name: String,
    pub subject: Subject,
    /// Its counter moves only in steps, which are far apart.
    pub is_stepped: bool,
    pub read: Box<dyn Fn() -> Option<Reading>>,
}

/// What the reader's thread says.
pub struct Report(pub(super) Update);

pub(super) enum Update {
    Found(Vec<(String, Subject)>),
    Used { meter: usize, from: u64, to: u64, microjoules: u64 },
}
