//! What was copied to and from each of a device's buffers.

use std::collections::BTreeMap;

use ascribe_model::{Attributes, device, metric};
use serde::Serialize;

use super::Scope;
use super::sites::Sites;
use super::summary::add;
use crate::{Axis, forest};

#[derive(Default, Serialize)]
pub struct Buffer<'p> {
    pub name: &'p str,
    /// Of its allocation.
    pub path: Vec<String>,
    /// Of its largest allocation.
    pub size: i64,
    pub transfers: i64,
    pub bytes_in: i64,
    pub bytes_out: i64,
    /// The part of `bytes_in` that the device held already, or likely did.
    pub unchanged: i64,
    pub time: Option<i64>,
}

/// A buffer's name, and the site of its allocation.
pub(super) fn identify<'p>(scope: Scope<'p, '_>, context: u32, sites: &mut Sites<'p>) -> Option<(&'p str, usize)> {
    let profile = scope.profile;
    let node = Some(profile.contexts[context as usize].data).filter(|&node| node != forest::TOP)?;
    let (parent, label) = profile.node(node, &Axis::Code);
    (parent != forest::TOP).then(|| (profile.labels.get(label).name, sites.of(parent)))
}

/// Those that were copied, the most bytes first.
pub(super) fn table<'p>(scope: Scope<'p, '_>) -> Vec<Buffer<'p>> {
    const METRICS: [&str; 4] = [metric::TRANSFERS, metric::TRANSFER_BYTES, metric::TRANSFER_TIME, metric::DEVICE_ALLOC];
    let (profile, mut sites, mut table) = (scope.profile, Sites::new(scope.profile, Axis::Line), BTreeMap::new());
    scope.visit(&METRICS, |item| {
        let Some((name, site)) = identify(scope, item.context, &mut sites) else { return };
        let row =
            table.entry((site, name)).or_insert_with(|| Buffer { name, path: sites.frames(site), ..Buffer::default() });
        let is_waste = profile.attribute(&profile.contexts[item.context as usize], Attributes::WASTE).is_some();
        match METRICS[item.metric] {
            metric::TRANSFERS => row.transfers += item.value,
            metric::TRANSFER_TIME => add(&mut row.time, item.value),
            metric::DEVICE_ALLOC => row.size = row.size.max(item.value),
            _ => match scope.place(item.kernel).name {
                device::COPY_IN if is_waste => {
                    (row.bytes_in, row.unchanged) = (row.bytes_in + item.value, row.unchanged + item.value)
                }
                device::COPY_IN => row.bytes_in += item.value,
                device::COPY_OUT => row.bytes_out += item.value,
                _ => {}
            },
        }
    });
    let mut table: Vec<_> = table.into_values().filter(|row| row.transfers > 0).collect();
    table.sort_by_key(|row| -(row.bytes_in + row.bytes_out));
    table
}
