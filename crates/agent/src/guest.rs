//! A second recorder beside the session's own. It gets a copy of the records of its sources.

use ascribe_wire::control::request;
use ascribe_wire::{Config, Encoder, Head, Kind, Ring};

use crate::published::Published;
use crate::sending;

pub static GUEST: Published<Guest> = Published::none();

pub struct Guest {
    pub ring: Ring,
    pub config: Config,
}

impl Guest {
    pub fn takes(&self, head: &Head) -> bool {
        match head.kind {
            // One without a weight answers the other recorder's signal.
            Kind::Cpu => head.value > 0 && self.config.cpu_timer.is_some(),
            Kind::Finished | Kind::Heap | Kind::Device | Kind::Timed | Kind::JvmCall => false,
            kind => self.config.takes(kind),
        }
    }

    pub fn send_with(&self, head: &Head, size: usize, body: &impl Fn(&mut Encoder)) -> bool {
        !self.ring.control().requests.has(request::DETACH) && sending::send(&self.ring, head, size, body)
    }
}
