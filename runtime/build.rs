//! Sets `cfg(dsp)` for cores with Arm's DSP instructions, since stable Rust does not expose that target feature.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(dsp)");
    if std::env::var("TARGET").is_ok_and(|target| target.starts_with("thumbv7em-")) {
        println!("cargo::rustc-cfg=dsp");
    }
}
