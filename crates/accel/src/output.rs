//! What all processes and meters have produced.

use crate::energy::Sharing;
use crate::event::DeviceEvent;

pub struct Output<S> {
    pub events: Vec<DeviceEvent<S>>,
    pub energy: Sharing<S>,
    /// Commands that the driver gave no times for.
    pub untimed: u64,
    /// Commands that had not been seen to end when their process or the recording did.
    pub unfinished: u64,
    /// Records that CUPTI could not keep.
    pub dropped: u64,
}

impl<S> Default for Output<S> {
    fn default() -> Self {
        Self { events: Vec::new(), energy: Sharing::default(), untimed: 0, unfinished: 0, dropped: 0 }
    }
}
