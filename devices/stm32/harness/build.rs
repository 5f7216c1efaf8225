//! Points the build at a job: a folder that holds `memory.x` and `job.rs`.

use std::env;

fn main() {
    let job = env::var("CBM_JOB").unwrap_or_else(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/job").into());
    println!("cargo::rerun-if-env-changed=CBM_JOB");
    println!("cargo::rerun-if-changed={job}/memory.x");
    println!("cargo::rustc-env=CBM_JOB={job}");
    println!("cargo::rustc-link-search={job}");
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
}
