//! The tables of the device report and view. A field that is nothing was not measured.

use ascribe_model::device;
use serde::Serialize;

use super::buffers::{self, Buffer};
use super::memory::{self, Memory};
use super::power::{self, Power};
use super::tables::Tables;
use super::waste::{self, Waste};
use super::{Scope, Statistics};
use crate::{Profile, Query, Window};

#[derive(Serialize)]
pub struct Summary<'p> {
    pub split: Split,
    /// The time that threads were blocked on a device. It overlaps the parts of the split.
    pub wait: Option<i64>,
    pub graphs: Vec<Graph<'p>>,
    pub kernels: Vec<Kernel<'p>>,
    pub transfers: Vec<Transfers<'p>>,
    pub buffers: Vec<Buffer<'p>>,
    pub waste: Vec<Waste<'p>>,
    pub memory: Option<Memory>,
    pub power: Vec<Power<'p>>,
}

/// In nanoseconds.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Split {
    pub kernel: Option<i64>,
    /// The part of the commands' delay in which no earlier command kept their queue busy.
    pub dispatch: Option<i64>,
    pub copy_in: Option<i64>,
    pub copy_out: Option<i64>,
    /// With fills.
    pub copy_on_device: Option<i64>,
    pub compile: Option<i64>,
}

#[derive(Default, Serialize)]
pub struct Graph<'p> {
    pub name: &'p str,
    #[serde(flatten)]
    pub split: Split,
    pub bytes_in: Option<i64>,
    pub bytes_out: Option<i64>,
    /// Both only from TornadoVM's logs.
    pub executions: Option<i64>,
    pub elapsed: Option<i64>,
}

#[derive(Serialize)]
pub struct Kernel<'p> {
    pub device: &'p str,
    pub graph: Option<&'p str>,
    pub task: Option<&'p str>,
    pub name: &'p str,
    pub launches: i64,
    pub time: Option<i64>,
    /// From each call until its command started.
    pub queued: Option<i64>,
    /// An estimate, in microjoules.
    pub energy: Option<i64>,
    pub statistics: Option<Statistics>,
    /// The call path that launched it most often.
    pub path: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Transfers<'p> {
    pub device: &'p str,
    pub name: &'p str,
    pub count: Option<i64>,
    pub bytes: Option<i64>,
    pub time: Option<i64>,
    /// From each call until its command started.
    pub queued: Option<i64>,
    /// Bytes in a second, of the transfers that were timed.
    pub bandwidth: Option<i64>,
}

pub(super) fn add(sum: &mut Option<i64>, value: i64) {
    *sum = Some(sum.unwrap_or(0).saturating_add(value));
}

impl Split {
    /// With their names.
    pub fn parts(self) -> [(&'static str, Option<i64>); 6] {
        [
            ("kernel", self.kernel),
            ("dispatch", self.dispatch),
            (device::COPY_IN, self.copy_in),
            (device::COPY_OUT, self.copy_out),
            (device::COPY_ON_DEVICE, self.copy_on_device),
            ("compile", self.compile),
        ]
    }
}

impl Profile {
    /// Nothing if the profile has used no device.
    pub fn device_summary(&self, query: &Query, window: Window) -> Option<Summary<'_>> {
        Scope::new(self, query, window).map(|scope| {
            let tables = Tables::new(scope);
            Summary {
                split: tables.split(|_| true),
                wait: tables.wait(),
                graphs: tables.graphs(),
                kernels: tables.kernels(),
                transfers: tables.transfers(),
                buffers: buffers::table(scope),
                waste: waste::table(scope),
                memory: memory::table(scope),
                power: power::table(scope),
            }
        })
    }
}

impl Summary<'_> {
    /// Keeps the first `rows` of each table that can be long.
    pub fn truncate(&mut self, rows: usize) {
        self.graphs.truncate(rows);
        self.kernels.truncate(rows);
        self.buffers.truncate(rows);
        self.waste.truncate(rows);
        if let Some(memory) = &mut self.memory {
            memory.paths.truncate(rows);
        }
    }
}
