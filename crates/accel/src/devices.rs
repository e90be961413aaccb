//! One process's devices, queues and kernels, by their handles.

use std::sync::Arc;

use ascribe_model::{Track, marker};
use ascribe_wire::device::Device as Description;
use rustc_hash::FxHashMap;

use crate::access::{self, Access};
use crate::clock::Clock;
use crate::event::{Path, device_track};

pub(crate) struct Device {
    pub name: Arc<str>,
    /// What [`crate::energy::Sharing`] knows it by.
    pub number: Option<usize>,
    pub clock: Clock,
}

#[derive(Clone)]
pub(crate) struct Queue {
    pub device: u64,
    pub track: Arc<Track>,
}

#[derive(Clone)]
pub(crate) struct Kernel {
    pub name: Arc<str>,
    pub task: Option<Arc<str>>,
    pub graph: Option<Arc<str>>,
    pub accesses: Arc<[Access]>,
}

pub(crate) struct Devices {
    /// The process's first thread.
    main: Arc<Track>,
    devices: FxHashMap<u64, Device>,
    /// By handle, or by CUDA's device and stream.
    queues: FxHashMap<(u64, u64), Queue>,
    sources: FxHashMap<u64, FxHashMap<String, Vec<Access>>>,
    kernels: FxHashMap<u64, Kernel>,
    /// Equal names are one allocation, so that paths can be found by address.
    names: FxHashMap<String, Arc<str>>,
    paths: FxHashMap<[usize; 3], Path>,
}

impl Devices {
    pub fn new(main: Arc<Track>) -> Self {
        let (devices, queues, sources, kernels, names, paths) = Default::default();
        Self { main, devices, queues, sources, kernels, names, paths }
    }

    pub fn name(&mut self, text: &str) -> Arc<str> {
        self.name_as(text, str::to_owned)
    }

    /// `shown` makes the name from a `text` that is new.
    pub fn name_as(&mut self, text: &str, shown: impl FnOnce(&str) -> String) -> Arc<str> {
        let text = if text.is_empty() { marker::UNKNOWN } else { text };
        let known = self.names.get(text).cloned();
        known.unwrap_or_else(|| self.names.entry(text.into()).or_insert(shown(text).into()).clone())
    }

    /// Several devices of one kind are told apart by a number.
    pub fn describe(&mut self, description: &Description, number: usize) {
        let is_taken = |name: &String| self.devices.iter().any(|(&id, it)| id != description.id && *it.name == **name);
        let numbered = (2..).map(|number| format!("{} #{number}", description.name));
        let name = std::iter::once(description.name.clone()).chain(numbered).find(|name| !is_taken(name));
        let name = self.name(&name.unwrap_or_default());
        self.devices.insert(description.id, Device { name, number: Some(number), clock: Clock::default() });
    }

    pub fn device(&mut self, id: u64) -> &mut Device {
        if !self.devices.contains_key(&id) {
            let name = self.name("");
            self.devices.insert(id, Device { name, number: None, clock: Clock::default() });
        }
        self.devices.get_mut(&id).expect("it was just found or added")
    }

    /// A handle that is reused on the same device keeps its track, so that short-lived queues do not each get one.
    pub fn open_queue(&mut self, id: u64, device: u64) {
        if self.queues.get(&(0, id)).is_none_or(|queue| queue.device != device) {
            self.add_queue((0, id), device, format!("queue {}", self.queues.len() + 1));
        }
    }

    pub fn queue(&mut self, id: u64) -> Queue {
        let known = self.queues.get(&(0, id)).cloned();
        known.unwrap_or_else(|| self.add_queue((0, id), 0, "unknown queue".into()))
    }

    pub fn stream(&mut self, device: u64, stream: u64) -> Queue {
        let known = self.queues.get(&(device, stream)).cloned();
        known.unwrap_or_else(|| self.add_queue((device, stream), device, format!("stream {stream}")))
    }

    fn add_queue(&mut self, key: (u64, u64), device: u64, title: String) -> Queue {
        let name = format!("{title} of {}", self.device(device).name);
        let queue = Queue { device, track: device_track(&self.main, self.queues.len(), name) };
        // A replaced queue keeps its place, so that the count never gives a number twice.
        if let Some(replaced) = self.queues.insert(key, queue.clone()) {
            self.queues.insert((u64::MAX, self.queues.len() as u64), replaced);
        }
        queue
    }

    pub fn read_source(&mut self, program: u64, source: &str) {
        self.sources.insert(program, access::of_kernels(source));
    }

    pub fn define_kernel(&mut self, id: u64, program: u64, name: &str, task: &str) {
        let accesses = self.sources.get(&program).and_then(|kernels| kernels.get(name)).map_or(&[][..], |it| it).into();
        let graph = task.rsplit_once('.').map(|(graph, _)| self.name(graph));
        let kernel = Kernel { name: self.name(name), task: self.task(task), graph, accesses };
        self.kernels.insert(id, kernel);
    }

    pub fn task(&mut self, name: &str) -> Option<Arc<str>> {
        (!name.is_empty()).then(|| self.name(name))
    }

    pub fn kernel(&mut self, id: u64) -> Kernel {
        let known = self.kernels.get(&id).cloned();
        known.unwrap_or_else(|| Kernel { name: self.name(""), task: None, graph: None, accesses: Arc::default() })
    }

    /// `group` and `name` must have come from here.
    pub fn path(&mut self, device: u64, group: Option<&Arc<str>>, name: &Arc<str>) -> Path {
        let device = self.device(device).name.clone();
        let parts = [Some(&device), group, Some(name)];
        let key = parts.map(|part| part.map_or(0, |part| part.as_ptr() as usize));
        self.paths.entry(key).or_insert_with(|| parts.into_iter().flatten().cloned().collect()).clone()
    }

    pub fn plain_path(&mut self, device: u64, name: &str) -> Path {
        let name = self.name(name);
        self.path(device, None, &name)
    }
}
