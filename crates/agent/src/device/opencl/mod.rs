//! Stands between the program and its OpenCL driver: as a layer of the loader, or inside the driver's own table.
//!
//! Handles, and pointers that are only passed on, are plain numbers here. No lock is held during a call of the driver,
//! which may call the program back.

mod calls;
mod commands;
mod driver;
mod hook;
mod layer;
mod memory;
mod pending;
mod programs;
mod queues;
mod transfers;
mod wrappers;
