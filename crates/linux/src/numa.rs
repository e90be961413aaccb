//! Which NUMA node a CPU and a page are on.

use std::fs;

use crate::Pid;
use crate::proc::parse_cpu_list;

/// Each CPU's node, by its number. Empty on a machine with one node.
pub fn nodes_of_cpus() -> Vec<u32> {
    let list = |path: &str| parse_cpu_list(&fs::read_to_string(format!("/sys/devices/system/node/{path}")).ok()?);
    let mut nodes = Vec::new();
    for node in list("online").filter(|online| online.len() > 1).unwrap_or_default() {
        for cpu in list(&format!("node{node}/cpulist")).unwrap_or_default() {
            nodes.resize(nodes.len().max(cpu as usize + 1), 0);
            nodes[cpu as usize] = node;
        }
    }
    nodes
}

/// None for a page that is not there, or that NUMA balancing has unmapped for the moment.
pub fn node_of_page(pid: Pid, address: u64) -> Option<u32> {
    let mut node: i32 = -1;
    // SAFETY: both arrays have one element. Without target nodes the call moves nothing.
    let result = unsafe { libc::syscall(libc::SYS_move_pages, pid, 1usize, &address, 0usize, &mut node, 0) };
    u32::try_from(node).ok().filter(|_| result == 0)
}

/// Whether the kernel backs all large blocks with huge pages, so that they fault 512 times less often.
pub fn has_huge_pages_always() -> bool {
    fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").is_ok_and(|modes| modes.contains("[always]"))
}
