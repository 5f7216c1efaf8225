//! Staging and updates, against fakes of the flash, the cache and the CRC unit.

mod device;
mod hooks;
mod models;
mod nor;
mod power_cuts;
mod staging;
mod stream;
mod updates;
