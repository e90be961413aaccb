//! Unwinding and naming HotSpot frames from outside the JVM.
