//! Opening and controlling one event.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::{bindings as sys, ioctls, perf_event_open};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Counter;
use super::counter::Detail;
use crate::{Pid, arch, checked};

/// Smaller fragments save little and cut a third of Spark's stacks.
pub const FRAGMENT_BYTES: usize = 32 << 10;
/// Page faults come in bursts, which must not crowd other samples out of the ring.
const FAULT_FRAGMENT_BYTES: u32 = 8 << 10;

const SAMPLE_FIELDS: u32 = sys::PERF_SAMPLE_IDENTIFIER
    | sys::PERF_SAMPLE_IP
    | sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_PERIOD
    | sys::PERF_SAMPLE_CALLCHAIN
    | sys::PERF_SAMPLE_REGS_USER
    | sys::PERF_SAMPLE_STACK_USER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// One sample for this many counts.
    Period(u64),
    /// The kernel adjusts the period to give this many samples a second.
    Frequency(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    OnExec,
    OnEnable,
}

/// A sampling event that new threads and child processes inherit.
#[derive(Clone, Copy, Debug)]
pub struct EventSpec {
    pub counter: Counter,
    pub rate: Rate,
    pub start: Start,
    /// Sample in the kernel too, with its frames.
    pub kernel: bool,
    /// Also report mappings, names, forks and exits.
    pub tracking: bool,
}

impl EventSpec {
    /// Set for an event whose samples do not say what they stand for.
    pub fn fixed_period(&self) -> Option<u64> {
        match self.rate {
            Rate::Period(period) if self.counter.is_discrete() || self.counter.detail != Detail::None => Some(period),
            _ => None,
        }
    }
}

pub struct Event {
    fd: OwnedFd,
    leader: Option<Box<Event>>,
}

/// What all events that share a ring must agree on.
fn attributes(counter: Counter) -> sys::perf_event_attr {
    let mut attributes = sys::perf_event_attr { size: size_of::<sys::perf_event_attr>() as u32, ..Default::default() };
    attributes.type_ = counter.kind;
    [attributes.config, attributes.config1, attributes.config2] = counter.config;
    if counter.kind == sys::PERF_TYPE_BREAKPOINT {
        attributes.bp_type = sys::HW_BREAKPOINT_X;
    }
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// The same for events whose samples have a stack. `kernel` says whether they sample there too.
fn sampling_attributes(counter: Counter, kernel: bool) -> sys::perf_event_attr {
    let mut attributes = attributes(counter);
    attributes.sample_type = SAMPLE_FIELDS.into();
    attributes.sample_regs_user = arch::PERF_REGISTER_MASK;
    attributes.sample_stack_user = FRAGMENT_BYTES as u32;
    attributes.set_sample_id_all(1);
    attributes.set_exclude_kernel((!kernel).into());
    attributes.set_exclude_callchain_kernel((!kernel).into());
    attributes
}

impl Event {
    fn open_with(attributes: sys::perf_event_attr, tid: Pid, cpu: i32) -> io::Result<Self> {
        Self::open_behind(None, attributes, tid, cpu)
    }

    fn open_behind(
        leader: Option<&Self>,
        mut attributes: sys::perf_event_attr,
        tid: Pid,
        cpu: i32,
    ) -> io::Result<Self> {
        let (group, flags) = (leader.map_or(-1, |leader| leader.fd.as_raw_fd()), sys::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attributes` is initialised and holds its own size; the new descriptor has no other owner.
        unsafe {
            let fd = checked(perf_event_open(&mut attributes, tid as i32, cpu, group, flags))?;
            Ok(Self { fd: OwnedFd::from_raw_fd(fd), leader: None })
        }
    }

    /// An event that only counts, and is always on.
    fn open_leader(counter: Counter, tid: Pid, cpu: i32) -> io::Result<Self> {
        let mut attributes = attributes(counter);
        attributes.set_disabled(0);
        attributes.set_inherit(1);
        Self::open_with(attributes, tid, cpu)
    }

    /// Samples `tid` and its future descendants while they run on `cpu`, once it has a ring to [`Self::write_to`].
    pub fn open(spec: &EventSpec, tid: Pid, cpu: u32) -> io::Result<Self> {
        let mut attributes = sampling_attributes(spec.counter, spec.kernel);
        // Asked for its period, a software event samples every occurrence. The address takes that field's place.
        if spec.fixed_period().is_some() {
            attributes.sample_type ^= u64::from(sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_ADDR);
        }
        match spec.rate {
            Rate::Period(period) => attributes.sample_period = period,
            Rate::Frequency(frequency) => {
                attributes.sample_freq = frequency;
                attributes.set_freq(1);
            }
        }
        attributes.set_inherit(1);
        attributes.set_enable_on_exec((spec.start == Start::OnExec).into());
        if spec.tracking {
            attributes.set_mmap(1);
            attributes.set_mmap2(1);
            attributes.set_comm(1);
            attributes.set_comm_exec(1);
            attributes.set_task(1);
        }
        let (mut leader, mut newest) = (None, attributes);
        match spec.counter.detail {
            Detail::None => {}
            Detail::PageSize => {
                attributes.sample_stack_user = FAULT_FRAGMENT_BYTES;
                newest = attributes;
                newest.sample_type |= u64::from(sys::PERF_SAMPLE_DATA_PAGE_SIZE);
            }
            Detail::Load { precision, leader: config, can_filter } => {
                attributes.sample_type |= u64::from(sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_DATA_SRC);
                attributes.set_precise_ip(precision);
                attributes.set_exclude_kernel(can_filter.into());
                // IBS takes no such filter.
                attributes.set_exclude_hv(0);
                newest = attributes;
                let open =
                    |config| Self::open_leader(Counter { config: [config, 0, 0], ..spec.counter }, tid, cpu as i32);
                leader = config.map(open).transpose()?;
            }
        }
        // Kernels before 6.0 cannot count lost records for each event, and those before 5.11 tell no page's size.
        newest.read_format = sys::PERF_FORMAT_LOST.into();
        let open = |attributes| Self::open_behind(leader.as_ref(), attributes, tid, cpu as i32);
        let mut event = match open(newest) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => open(attributes),
            result => result,
        }?;
        event.leader = leader.map(Box::new);
        Ok(event)
    }

    /// A timer on the time that `tid` alone spends on `cpu`. In place of a period, its samples have its count so far.
    pub fn open_timer(period: u64, kernel: bool, tid: Pid, cpu: u32) -> io::Result<Self> {
        let mut attributes = sampling_attributes(Counter::CPU_CLOCK, kernel);
        attributes.sample_type ^= u64::from(sys::PERF_SAMPLE_PERIOD | sys::PERF_SAMPLE_READ);
        attributes.sample_period = period;
        Self::open_with(attributes, tid, cpu as i32)
    }

    /// Enables an event that is not inherited, until it has taken this many samples.
    pub fn enable_for(&self, samples: u32) -> io::Result<()> {
        // SAFETY: the descriptor is open.
        checked(unsafe { ioctls::REFRESH(self.fd.as_raw_fd(), samples as _) }).map(drop)
    }

    /// How many records found the ring full. Unlike [`super::Record::Lost`], it needs no later record to carry it.
    pub fn lost(&self) -> u64 {
        let mut count_and_lost = [0; 16];
        let _ = rustix::io::read(&self.fd, &mut count_and_lost);
        u64::from_le_bytes(count_and_lost.as_chunks().0[1])
    }

    /// `ring` must be of the event's CPU.
    pub fn write_to(&self, ring: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open.
        checked(unsafe { ioctls::SET_OUTPUT(self.fd.as_raw_fd(), ring.as_raw_fd()) }).map(drop)
    }

    /// An event on the calling thread that never fires. A ring that it owns outlives any profiled thread.
    pub(super) fn ring_owner(cpu: u32, wake_at_bytes: u32) -> io::Result<Self> {
        let mut attributes = attributes(Counter::DUMMY);
        attributes.set_watermark(1);
        attributes.wakeup_watermark = wake_at_bytes;
        Self::open_with(attributes, 0, cpu as i32)
    }

    /// Raises `signal` on `tid` after each `period` nanoseconds of its CPU time, until it is dropped. It fires only in
    /// user mode, so that it interrupts no system call.
    /// The signal names a descriptor, whose number `is_odd` or not.
    pub fn signalling(tid: Pid, period: u64, signal: i32, is_odd: bool) -> io::Result<Self> {
        const F_SETSIG: i32 = 10;
        const F_SETOWN_EX: i32 = 15;
        const F_OWNER_TID: i32 = 0;
        let mut attributes = attributes(Counter::CPU_CLOCK);
        attributes.sample_period = period;
        let event = Self::open_with(attributes, tid, -1)?;
        let mut named = event.fd.try_clone()?;
        while (named.as_raw_fd() % 2 == 1) != is_odd {
            named = rustix::io::fcntl_dupfd_cloexec(&event.fd, named.as_raw_fd() + 1)?;
        }
        let (fd, owner) = (named.as_raw_fd(), [F_OWNER_TID, tid as i32]);
        // SAFETY: the descriptor is open, and `owner` has the layout of `struct f_owner_ex`.
        unsafe {
            checked(libc::fcntl(fd, F_SETSIG, signal))?;
            checked(libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()))?;
            checked(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC))?;
        }
        event.set_enabled(true)?;
        Ok(event)
    }

    /// Whether its thread has ended, and so have all that inherited it.
    pub fn has_ended(&self) -> bool {
        let mut polled = [PollFd::new(&self.fd, PollFlags::empty())];
        poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents().contains(PollFlags::HUP)
    }

    /// Applies to the inherited copies too.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let control = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is open.
        checked(unsafe { control(self.fd.as_raw_fd(), 0) }).map(drop)
    }

    /// What samples of this event and of its inherited copies carry as [`super::Sample::event`].
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the descriptor is open, and `id` is a valid place for the result.
        checked(unsafe { ioctls::ID(self.fd.as_raw_fd(), &mut id) })?;
        Ok(id)
    }

    /// Runs a BPF program at each overflow, in the copies that are inherited from now on too.
    pub fn run_program(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open.
        checked(unsafe { ioctls::SET_BPF(self.fd.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
