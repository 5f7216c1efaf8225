//! What a model can be converted for.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A kind of processor. It decides how weights are packed, and whether the plan favours memory or speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// No processor in particular.
    Generic,
    /// Cortex-M0 to M3: no DSP instructions.
    CortexM3,
    /// Cortex-M4.
    CortexM4,
    /// Cortex-M7.
    CortexM7,
    /// 64-bit Arm.
    Aarch64,
    /// 64-bit x86.
    X86_64,
}

impl Family {
    /// Whether RAM is scarcer than time.
    pub fn is_microcontroller(self) -> bool {
        matches!(self, Self::CortexM3 | Self::CortexM4 | Self::CortexM7)
    }
}

/// A microcontroller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chip {
    /// All its flash, in bytes.
    pub flash: u64,
    /// Its largest contiguous block of RAM, in bytes: an arena cannot span two.
    pub ram: u64,
}

/// A family, or one chip of a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// What `--target` calls it.
    pub name: &'static str,
    /// Its processor.
    pub family: Family,
    /// The memory that a model must fit, if that is known and small.
    pub chip: Option<Chip>,
}

impl Target {
    /// Every target. The first is the default.
    pub const ALL: &'static [Self] = &[
        Self::family("generic", Family::Generic),
        Self::family("cortex-m3", Family::CortexM3),
        Self::family("cortex-m4", Family::CortexM4),
        Self::family("cortex-m7", Family::CortexM7),
        Self::family("aarch64", Family::Aarch64),
        Self::family("x86-64", Family::X86_64),
        Self::family("rk3588", Family::Aarch64),
        Self::chip("stm32f103", Family::CortexM3, 64, 20),
        Self::chip("stm32f405", Family::CortexM4, 1024, 128),
        Self::chip("stm32f407", Family::CortexM4, 1024, 128),
        Self::chip("stm32f412", Family::CortexM4, 1024, 256),
        Self::chip("stm32f746", Family::CortexM7, 1024, 320),
        Self::chip("stm32f765", Family::CortexM7, 2048, 512),
        Self::chip("stm32h743", Family::CortexM7, 2048, 512),
    ];

    const fn family(name: &'static str, family: Family) -> Self {
        Self { name, family, chip: None }
    }

    const fn chip(name: &'static str, family: Family, flash_kib: u64, ram_kib: u64) -> Self {
        Self { name, family, chip: Some(Chip { flash: flash_kib * 1024, ram: ram_kib * 1024 }) }
    }

    /// Checks that a file and its arena fit this target. The firmware's own code and data need room besides.
    pub fn check_fit(&self, file_bytes: u64, arena_bytes: u64) -> Result<(), Error> {
        match self.chip {
            Some(Chip { flash, ram }) if file_bytes > flash || arena_bytes > ram => Err(Error::Invalid(format!(
                "the model does not fit an {self}: it needs {file_bytes} bytes of flash, of {flash}, and {arena_bytes} \
                 bytes of RAM, of {ram} in the largest block; choose a larger chip or a smaller model"
            ))),
            _ => Ok(()),
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|target| target.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!("the targets are {}", Self::ALL.iter().map(|target| target.name).collect::<Vec<_>>().join(", "))
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
