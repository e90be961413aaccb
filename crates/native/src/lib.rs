//! Unwinding and naming native frames.
