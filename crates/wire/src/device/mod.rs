//! What the agent says of a program's use of OpenCL and CUDA. Handles are the driver's own, and get reused.

mod field;

pub use field::Bytes;
pub(crate) use field::Field;
use field::{wire_enum, wire_struct};

use crate::arch::Registers;
use crate::record::Decoder;
use crate::{Encoder, FrozenChunk};

/// A stack is compared and sent in pieces of this many bytes.
pub const BLOCK_BYTES: u64 = 64;
/// A thread sends its whole stack at least this often, in nanoseconds, if it sends any.
pub const REFRESH_EVERY: u64 = 1_000_000_000;

wire_struct! {
    Block {
        /// Block 0 ends at the stack's top, and the next lies below it.
        index: u64,
        words: [u64; 8],
    }
}

wire_struct! {
    /// A thread's stack, as the blocks in which it differs from what the thread has sent before.
    StackDelta {
        /// What came before counts as zeros.
        is_fresh: bool,
        top: u64,
        /// As in [`crate::Capture`].
        registers: Registers,
        blocks: Vec<Block>,
        /// The encoded chunks of a virtual thread, or nothing.
        frozen: Bytes,
        /// A copy of the thread's [chain](crate::chain), or nothing.
        chain: Bytes,
    }
}

wire_enum! {
    /// One end of a copy.
    Place {
        Host { address: u64 },
        /// CUDA's memory is all one buffer, 0, and an offset in it is an address.
        Buffer { id: u64, offset: u64 },
        /// Some part of a buffer or an image.
        Within { id: u64 },
        /// In shared virtual memory if an allocation holds it, and else on the host.
        Pointer { address: u64 },
    }
}

wire_struct! {
    Transfer {
        from: Place,
        to: Place,
        bytes: u64,
        /// Of the bytes on the host, if they were there to be read.
        hash: Option<u64>,
    }
}

wire_enum! {
    /// What a call of CUDA does to device memory.
    Writes {
        Nothing,
        Perhaps,
        Somewhere,
    }
}

wire_enum! {
    Operation {
        /// `arguments` has the value of each that has a handle's size, and else 0.
        Launch { kernel: u64, arguments: Vec<u64> },
        Copy { transfer: Transfer },
        Fill { target: Place, bytes: u64 },
        /// `buffer` is an address if it `is_shared` virtual memory. `is_filled` if its first contents came from the host.
        Allocate { device: u64, buffer: u64, bytes: u64, is_shared: bool, is_read_only: bool, is_filled: bool },
        /// `input` is a hash of all that the result depends on.
        Build { device: u64, task: String, input: Option<u64> },
        Wait,
        /// Any number of [`Message::Activity`] say what came of it: at least one if it `is_command`, unless it failed or
        /// was only captured into a graph.
        Cuda { writes: Writes, is_command: bool },
    }
}

wire_struct! {
    /// A call of the program. Times are on the host's clock.
    Call {
        id: u64,
        thread: u64,
        begin: u64,
        /// Nothing if it was sent before it returned.
        end: Option<u64>,
        /// It returned only when the device had done it.
        is_blocking: bool,
        /// With one, a [`Timing`] follows.
        queue: Option<u64>,
        operation: Operation,
        stack: Option<StackDelta>,
    }
}

wire_struct! {
    Timing {
        call: u64,
        /// When it was queued, started and ended, on the device's clock. Nothing if the driver would not say.
        times: Option<[u64; 3]>,
        /// Of the bytes that a download has brought.
        hash: Option<u64>,
    }
}

wire_struct! {
    Device {
        id: u64,
        name: String,
        /// Empty if unknown.
        uuid: Bytes,
        /// Domain, bus, device and function.
        pci: Option<[u64; 4]>,
        is_cpu: bool,
    }
}

wire_enum! {
    /// What CUPTI has seen.
    Activity {
        Kernel { name: String },
        Copy { is_from_host: bool, is_to_host: bool, bytes: u64 },
        Fill { bytes: u64 },
        Allocate { address: u64, bytes: u64 },
        Free { address: u64 },
        Compile,
        Wait,
    }
}

wire_enum! {
    #[expect(clippy::large_enum_variant, reason = "most messages are calls")]
    Message {
        /// The program's calls of OpenCL now pass through the agent.
        Intercepting,
        Device { device: Device },
        Queue { id: u64, device: u64 },
        /// The source is empty if there is none.
        Program { id: u64, source: String },
        /// `task` is TornadoVM's name for it, or empty.
        Kernel { id: u64, program: u64, name: String, task: String },
        /// A sub-buffer, or an image that lies in a buffer.
        Alias { id: u64, parent: u64, offset: u64 },
        Call { call: Call },
        /// Commands that had ended by `time`. `returned` is a call that was sent without an end, and its end.
        Collected { time: u64, returned: Option<[u64; 2]>, timings: Vec<Timing> },
        Freed { buffer: u64, time: u64 },
        /// A call of CUDA has started this copy.
        Copied { call: u64, transfer: Transfer },
        /// A call of CUDA loads the source with this hash.
        Loading { call: u64, input: u64 },
        /// On the host's clock. An end of 0 is unknown.
        Activity { call: u64, device: u64, stream: u64, start: u64, end: u64, activity: Activity },
        /// One end of an NVTX range. Only its start has a name.
        Range { id: u64, thread: u64, time: u64, name: Option<String> },
        /// Records that CUPTI could not keep.
        Dropped { count: u64 },
        /// CUPTI has handed over all that it had of the calls before `time`.
        Flushed { time: u64 },
    }
}

impl Message {
    pub fn encoded_size(&self) -> usize {
        self.size()
    }

    pub fn encode(&self, out: &mut Encoder) {
        self.write(out);
    }
}

impl StackDelta {
    pub fn frozen_chunks(&self) -> Vec<FrozenChunk> {
        Decoder(&self.frozen.0).frozen().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_round_trips_and_no_damage_makes_it_panic() {
        let blocks = vec![Block { index: 3, words: [7; 8] }];
        let (frozen, chain) = (Bytes(vec![5]), Bytes(vec![6]));
        let stack = Some(StackDelta {
            is_fresh: true,
            top: 640,
            registers: [1; crate::arch::REGISTERS],
            blocks,
            frozen,
            chain,
        });
        let operation = Operation::Build { device: 2, task: "graph.task".into(), input: Some(9) };
        let call = Call { id: 1, thread: 2, begin: 3, end: None, is_blocking: false, queue: Some(4), operation, stack };
        let message = Message::Call { call };
        let mut bytes = vec![0; message.encoded_size()];
        message.encode(&mut Encoder::new(&mut bytes));
        assert_eq!(Message::read(&mut Decoder(&bytes)), Some(message));
        for index in 0..bytes.len() {
            assert_eq!(Message::read(&mut Decoder(&bytes[..index])), None);
            let mut damaged = bytes.clone();
            damaged[index] = 0xff;
            Message::read(&mut Decoder(&damaged));
        }
    }
}
