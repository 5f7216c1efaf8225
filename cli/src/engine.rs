//! How a command runs a model: on which threads, and with which kernels.

use std::fs;
use std::num::NonZeroUsize;

use cbm_runtime::{InstructionSet, Session, Threads};

#[derive(clap::Args)]
pub(crate) struct EngineFlags {
    /// How many threads to run on; it never changes a result [default: one for each big core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Which kernels to use, such as avx2, neon or portable [default: this processor's fastest]
    #[arg(long, value_name = "NAME", value_parser = instruction_set)]
    instruction_set: Option<InstructionSet>,
}

impl EngineFlags {
    pub(crate) fn threads(&self) -> Threads {
        self.threads
            .and_then(|count| NonZeroUsize::new(count.into()))
            .map_or_else(Threads::one_per_big_core, Threads::new)
    }

    pub(crate) fn apply<'a>(&self, session: &mut Session<'a>, threads: &'a Threads) {
        session.set_threads(threads);
        session.set_instruction_set(self.instruction_set.unwrap_or_default());
    }
}

fn instruction_set(name: &str) -> Result<InstructionSet, String> {
    InstructionSet::detected().find(|set| set.name() == name).ok_or_else(|| {
        let names: Vec<_> = InstructionSet::detected().map(InstructionSet::name).collect();
        format!("this processor has {}", names.join(", "))
    })
}

/// The most memory that this process has had resident, where Linux says.
pub(crate) fn peak_resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}
