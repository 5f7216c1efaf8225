//! Tests of the `cbm` binary, as a user would run it.

mod annotations;
mod boxes;
mod compare;
mod convert;
mod damage;
mod digits;
mod embed;
mod help;
mod images;
mod inspect;
mod limits;
#[cfg(unix)]
mod mishaps;
mod models;
mod pack;
mod quantize;
mod run;
mod sandbox;
mod signing;
mod tflite_metadata;
mod weights;
