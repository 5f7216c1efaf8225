//! Which vector instructions this processor has.

use core::fmt;

use super::isa::Isa;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
use super::isa::neon::Neon;
#[cfg(target_arch = "x86_64")]
use super::isa::{avx2::Avx2, avx512::Avx512};
use super::node::{Followers, Node};
use super::tasks::Crew;
use crate::call::Call;

/// A family of kernels that this processor can run. The default is its fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Token);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    NeonWithDot(Neon<true>),
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    Neon(Neon<false>),
    Portable,
}

impl InstructionSet {
    /// No vector kernels and no threads. Floats then have the same bits on every machine.
    pub const PORTABLE: Self = Self(Token::Portable);

    /// All that this processor can run, the fastest first and [`PORTABLE`](Self::PORTABLE) last.
    pub fn detected() -> impl Iterator<Item = Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Token::Avx2),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Neon::detect().map(Token::NeonWithDot),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Neon::detect().map(Token::Neon),
            Some(Token::Portable),
        ];
        tokens.into_iter().flatten().map(Self)
    }

    /// One of `avx512`, `avx2`, `neon-dot`, `neon` and `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Token::NeonWithDot(_) => "neon-dot",
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
        }
    }

    /// Runs a validated node on threads of the current pool, and gives how many of its followers ran with it.
    /// Or else writes nothing and gives `None`.
    pub(crate) fn run<'n>(self, call: &mut Call<'n>, followers: &'n Followers<'n>, crew: Crew) -> Option<usize> {
        Node::lend(call, followers, crew, |node| match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(v) => super::run(v.plain(), v, node),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(v) => super::run(v.plain(), v, node),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Token::NeonWithDot(v) => super::run(v.plain(), v, node),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Token::Neon(v) => super::run(v.plain(), v, node),
            Token::Portable => None,
        })
    }
}

impl Default for InstructionSet {
    fn default() -> Self {
        Self::detected().next().unwrap_or(Self::PORTABLE)
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
