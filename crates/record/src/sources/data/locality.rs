//! Whether an access stays on its CPU's NUMA node.

use std::collections::BTreeMap;

use ascribe_linux::{Pid, numa};
use ascribe_model::access::{LOCAL, REMOTE};

const MAX_FIRST_TOUCHES: usize = 200_000;
/// A page that the kernel does not place for us is taken to be where one this close was first touched.
const NEIGHBOURHOOD: u64 = 2 << 20;

/// The node of each CPU. Empty on a machine with one node.
pub struct Nodes(Vec<u32>);

/// The node of the CPU that first touched each sampled address of one process.
#[derive(Default)]
pub struct FirstTouches(BTreeMap<u64, u32>);

impl FirstTouches {
    fn node_near(&self, address: u64) -> Option<u32> {
        let touches = self.0.range(address.saturating_sub(NEIGHBOURHOOD)..address.saturating_add(NEIGHBOURHOOD));
        touches.min_by_key(|(touched, _)| touched.abs_diff(address)).map(|(_, node)| *node)
    }
}

impl Nodes {
    pub fn of_this_machine() -> Self {
        Self(numa::nodes_of_cpus())
    }

    fn of_cpu(&self, cpu: Option<u32>) -> Option<u32> {
        self.0.get(cpu? as usize).copied()
    }

    pub fn note_first_touch(&self, touches: &mut FirstTouches, cpu: Option<u32>, address: u64) {
        if let Some(node) = self.of_cpu(cpu)
            && touches.0.len() < MAX_FIRST_TOUCHES
        {
            touches.0.insert(address, node);
        }
    }

    pub fn locality(
        &self,
        pid: Pid,
        touches: &FirstTouches,
        cpu: Option<u32>,
        address: Option<u64>,
    ) -> Option<&'static str> {
        if self.0.is_empty() {
            return Some(LOCAL);
        }
        let address = address?;
        let home = numa::node_of_page(pid, address).or_else(|| touches.node_near(address))?;
        Some(if home == self.of_cpu(cpu)? { LOCAL } else { REMOTE })
    }
}
