//! The boards that QEMU stands in for.

use std::fmt;

use clap::ValueEnum;

const KIB: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Board {
    /// Cortex-M4; 1 MiB of flash, 128 KiB of RAM
    Stm32f405,
    /// Cortex-M3; 64 KiB of flash, 20 KiB of RAM
    Stm32f103,
    /// Cortex-M3; 4 MiB of each
    Mps2An385,
    /// Cortex-M4; 4 MiB of each
    Mps2An386,
    /// Cortex-M7; 4 MiB of each
    Mps2An500,
}

impl Board {
    /// QEMU has no F103. Its `netduino2` has the same core and addresses, and more memory, which is left unused.
    pub(crate) fn qemu_machine(self) -> &'static str {
        match self {
            Self::Stm32f405 => "netduinoplus2",
            Self::Stm32f103 => "netduino2",
            Self::Mps2An385 => "mps2-an385",
            Self::Mps2An386 => "mps2-an386",
            Self::Mps2An500 => "mps2-an500",
        }
    }

    /// What `cbm convert --target` calls its core.
    pub(crate) fn family(self) -> &'static str {
        match self {
            Self::Stm32f103 | Self::Mps2An385 => "cortex-m3",
            Self::Stm32f405 | Self::Mps2An386 => "cortex-m4",
            Self::Mps2An500 => "cortex-m7",
        }
    }

    pub(crate) fn rust_target(self) -> &'static str {
        match self {
            Self::Stm32f103 | Self::Mps2An385 => "thumbv7m-none-eabi",
            Self::Stm32f405 | Self::Mps2An386 | Self::Mps2An500 => "thumbv7em-none-eabihf",
        }
    }

    pub(crate) fn memory(self) -> Memory {
        match self {
            Self::Stm32f405 => Memory { flash_origin: 0x0800_0000, flash: 1024 * KIB, ram: 128 * KIB },
            Self::Stm32f103 => Memory { flash_origin: 0x0800_0000, flash: 64 * KIB, ram: 20 * KIB },
            _ => Memory { flash_origin: 0, flash: 4096 * KIB, ram: 4096 * KIB },
        }
    }
}

impl fmt::Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no board is hidden").get_name())
    }
}

/// The chip's memory, which may be less than the emulator's.
pub(crate) struct Memory {
    pub(crate) flash_origin: u64,
    pub(crate) flash: u64,
    pub(crate) ram: u64,
}
