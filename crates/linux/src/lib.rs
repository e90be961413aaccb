//! Perf events, BPF, /proc and another process's memory.
