//! The names of the kernel's functions, from the quickest source that is permitted.

use std::thread::{self, JoinHandle};

use ascribe_linux::bpf::KernelNames;
use ascribe_linux::proc::KernelSymbols;

#[derive(Default)]
pub enum KernelSymbolizer {
    #[default]
    Unopened,
    Asking(KernelNames),
    Listing(JoinHandle<KernelSymbols>),
    Listed(KernelSymbols),
}

impl KernelSymbolizer {
    /// The kernel takes longer to list its symbols than a short command runs, so that starts at once.
    pub fn open() -> Self {
        if let Ok(names) = KernelNames::load() {
            return Self::Asking(names);
        }
        let listing = thread::Builder::new().name("ascribe-kernel".into()).spawn(KernelSymbols::load);
        listing.map_or(Self::Unopened, Self::Listing)
    }

    pub fn name(&mut self, address: u64) -> Option<String> {
        let symbols = match self {
            Self::Asking(names) => return names.name(address),
            Self::Listed(symbols) => return symbols.name(address).map(String::from),
            Self::Unopened | Self::Listing(_) => match std::mem::take(self) {
                Self::Listing(thread) => thread.join().unwrap_or_default(),
                _ => KernelSymbols::load(),
            },
        };
        *self = Self::Listed(symbols);
        self.name(address)
    }
}
