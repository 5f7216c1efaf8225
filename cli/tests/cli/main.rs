//! Tests of the `cbm` binary, as a user would run it.

mod annotations;
mod compare;
mod convert;
mod damage;
mod digits;
mod images;
mod inspect;
mod models;
mod run;
mod sandbox;
mod tflite_metadata;
mod weights;
