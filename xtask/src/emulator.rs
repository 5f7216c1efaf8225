//! Runs a harness firmware under QEMU, and collects what it reports.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

use crate::board::Board;

/// How to run a firmware.
#[derive(Clone, Copy)]
pub(crate) struct Emulator {
    pub(crate) board: Board,
    pub(crate) timeout: Duration,
    /// Whether to load the cycle model of `bench/m4`, which needs a C compiler.
    pub(crate) counts_cycles: bool,
}

/// What a firmware that ran to its end has said.
pub(crate) struct Transcript {
    reports: Vec<(String, Vec<u8>)>,
    /// The modelled cycles from each time stamp to the next.
    pub(crate) spans: Vec<u64>,
}

impl Emulator {
    pub(crate) fn run(self, elf: &Path) -> Result<Transcript> {
        let folder = tempfile::tempdir()?;
        let (stdout, stderr) = (folder.path().join("stdout"), folder.path().join("stderr"));
        let mut qemu = Command::new("qemu-system-arm");
        qemu.args(["-M", self.board.qemu_machine(), "-nographic", "-monitor", "none", "-serial", "null"]);
        qemu.args(["-semihosting-config", "enable=on,target=native", "-kernel"]).arg(elf);
        if self.counts_cycles {
            let plugin = folder.path().join("m4-cycles.so");
            compile_plugin(&plugin)?;
            qemu.arg("-plugin").arg(plugin);
        }
        qemu.stdin(Stdio::null()).stdout(fs::File::create(&stdout)?).stderr(fs::File::create(&stderr)?);

        let mut child = qemu.spawn().context("cannot start qemu-system-arm; is it installed?")?;
        let Some(status) = child.wait_timeout(self.timeout)? else {
            child.kill()?;
            child.wait()?;
            bail!("the firmware was still running after {} s; see --timeout", self.timeout.as_secs());
        };
        let stderr = fs::read_to_string(stderr)?;
        let transcript = Transcript::parse(&fs::read_to_string(stdout)?, &stderr)?;
        if let Some(step) = transcript.all("failed").next() {
            bail!("the firmware failed: {}", String::from_utf8_lossy(step));
        }
        ensure!(status.success(), "QEMU failed ({status}): {}", stderr.trim());
        Ok(transcript)
    }
}

fn compile_plugin(output: &Path) -> Result<()> {
    let source = crate::root().join("bench/m4/qemu-plugins/m4-cycles.c");
    let status = Command::new("cc").args(["-O2", "-shared", "-fPIC", "-o"]).args([output, &source]).status();
    ensure!(status.context("the cycle model needs a C compiler called cc")?.success(), "the cycle model did not build");
    Ok(())
}

impl Transcript {
    fn parse(stdout: &str, stderr: &str) -> Result<Self> {
        let report = |line: &str| {
            let (key, bytes) = line.split_once(' ')?;
            Some((key.to_owned(), hex::decode(bytes).ok()?))
        };
        let span = |line: &str| line.strip_prefix("span: ")?.strip_suffix(" cycles")?.rsplit(' ').next()?.parse().ok();
        let reports = stdout.lines().map(|line| report(line).with_context(|| format!("the firmware said {line:?}")));
        // The plugin's first span runs from reset to the first stamp.
        Ok(Self { reports: reports.collect::<Result<_>>()?, spans: stderr.lines().filter_map(span).skip(1).collect() })
    }

    /// The bytes of each report with this key, in order.
    pub(crate) fn all(&self, key: &str) -> impl Iterator<Item = &[u8]> {
        self.reports.iter().filter(move |report| report.0 == key).map(|report| &report.1[..])
    }

    /// The first report with this key, as a number.
    pub(crate) fn number(&self, key: &str) -> Result<u32> {
        word(self.all(key).next().with_context(|| format!("the firmware did not report its {key}"))?)
    }
}

pub(crate) fn word(bytes: &[u8]) -> Result<u32> {
    Ok(u32::from_le_bytes(bytes.try_into().context("a report is not a 32-bit number")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_and_spans_are_parsed() {
        let stderr = "span: 5 instructions, 9 cycles\nqemu: a warning\nspan: 70 instructions, 120 cycles\n";
        let transcript = Transcript::parse("output 01ff\nself_test \noutput 02\nstack 00010000\n", stderr).unwrap();
        assert_eq!(transcript.all("output").collect::<Vec<_>>(), [&[1, 255][..], &[2]]);
        assert_eq!(transcript.number("stack").unwrap(), 256);
        assert_eq!(transcript.spans, [120]);
        assert!(transcript.number("absent").is_err());
    }

    #[test]
    fn a_garbled_report_is_an_error() {
        assert!(Transcript::parse("output 0g\n", "").is_err());
    }
}
