//! Full disks, closed pipes, outputs that are inputs, and files that change while they are read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Write, pipe};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::SystemTime;

use crate::boxes::sandbox_with;
use crate::sandbox::{Sandbox, says};

/// Every way to write a file: the command, a file that it reads, and the file that it writes.
const WRITERS: [(&str, &str, &str); 10] = [
    ("convert digits.onnx -o out.cbm", "digits.onnx", "out.cbm"),
    ("convert three.npy -o out.cbm", "three.npy", "out.cbm"),
    ("export digits.cbm -o out.safetensors", "digits.cbm", "out.safetensors"),
    ("export digits.cbm -o out.npz", "digits.cbm", "out.npz"),
    ("embed digits.cbm --lang c -o out.h", "digits.cbm", "out.h"),
    ("pack digits.cbm toy.cbm -o out.cbm", "toy.cbm", "out.cbm"),
    ("sign digits.cbm --key key -o out.cbm", "key", "out.cbm"),
    ("inspect digits.cbm --html out.html", "digits.cbm", "out.html"),
    ("run digits.cbm -i three.npy --output-dir .", "three.npy", "output0.npy"),
    ("run toy.cbm -i photo.png --draw out.png", "photo.png", "out.png"),
];

const PRINTERS: [&str; 8] = [
    "inspect digits.cbm",
    "inspect digits.cbm --json",
    "inspect digits.cbm --html",
    "validate digits.cbm",
    "bench digits.cbm --runs 1",
    "compare digits.cbm digits.cbm -i three.npy",
    "embed digits.cbm --lang rust",
    "completions bash",
];

fn sandbox() -> Sandbox {
    let sandbox = sandbox_with(&["cat", "dog"]);
    sandbox.ok("keygen -o key");
    sandbox
}

fn contents(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[track_caller]
fn assert_fails(output: &Output, line: &str, words: &[&str]) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "cbm {line}\n{stderr}");
    says(&stderr, words);
}

#[test]
fn a_write_that_fails_changes_no_file() {
    let sandbox = sandbox();
    WRITERS.iter().for_each(|(_, _, output)| sandbox.write(output, "old"));
    let before = contents(&sandbox);
    for (line, _, output) in WRITERS.into_iter().chain([("keygen -o new-key", "", "new-key")]) {
        // With room for one block, a longer file fails part of the way through.
        let is_long = ["digits.onnx", "digits.cbm -o", "out.h"].iter().any(|word| line.contains(word));
        let mut limited = Command::new("sh");
        limited.arg("-c").arg(format!("ulimit -f {} && exec \"$0\" {line}", u8::from(is_long)));
        let outcome = limited.arg(env!("CARGO_BIN_EXE_cbm")).current_dir(sandbox.path("")).output().unwrap();
        assert_fails(&outcome, line, &[output, "cannot be written"]);
        assert!(contents(&sandbox) == before, "{line}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_output_is_an_error() {
    let sandbox = sandbox();
    for line in PRINTERS.into_iter().chain(WRITERS.map(|(line, ..)| line)) {
        if !line.ends_with("out.h") {
            let outcome = sandbox.command(line).stdout(File::create("/dev/full").unwrap()).output().unwrap();
            assert_fails(&outcome, line, &["standard output cannot be written"]);
        }
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status_and_no_file() {
    let sandbox = sandbox();
    let unheard = |line: &str| {
        let (reader, writer) = pipe().unwrap();
        drop(reader);
        sandbox.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
    };
    for line in PRINTERS.into_iter().chain(["--help", "keygen -o new-key"]) {
        assert_eq!(unheard(line), Some(0), "{line}");
    }
    assert_eq!(["validate digits.cbm absent.cbm", "nonsense"].map(unheard), [Some(1), Some(2)]);
    for (line, _, output) in WRITERS {
        sandbox.ok(line);
        let expected = sandbox.read(output);
        fs::remove_file(sandbox.path(output)).unwrap();
        assert_eq!(unheard(line), Some(0), "{line}");
        assert!(sandbox.read(output) == expected, "{line}");
    }
}

#[test]
fn an_output_that_is_a_link_to_an_input_is_refused() {
    let sandbox = sandbox();
    let before = contents(&sandbox);
    for (line, input, output) in WRITERS {
        for link in [symlink::<PathBuf, PathBuf>, fs::hard_link] {
            link(sandbox.path(input), sandbox.path(output)).unwrap();
            sandbox.refuses(line, &[output, "would destroy it"]);
            fs::remove_file(sandbox.path(output)).unwrap();
        }
    }
    assert!(contents(&sandbox) == before);
}

#[test]
fn an_output_folder_may_not_hold_the_input() {
    let sandbox = Sandbox::new();
    sandbox.write("output0.npy", sandbox.read("three.npy"));
    sandbox.refuses("run digits.cbm -i output0.npy --output-dir .", &["output0.npy", "would destroy it"]);
    assert_eq!(sandbox.read("output0.npy"), sandbox.read("three.npy"));
}

#[test]
fn a_model_replaces_only_a_model_and_nothing_else_does() {
    let sandbox = sandbox();
    sandbox.write("digits.onnx.data", "weights");
    for line in ["convert digits.onnx", "pack digits.cbm", "sign digits.cbm --key key"] {
        sandbox.refuses(&format!("{line} -o digits.onnx.data"), &["is not a .cbm file"]);
        sandbox.write("empty", "");
        for _ in 0..2 {
            sandbox.ok(&format!("{line} -o empty"));
        }
    }
    sandbox.refuses("embed digits.cbm --lang c -o toy.cbm", &["named like a model"]);
}

#[test]
fn a_model_that_goes_to_standard_output_is_all_that_does() {
    let sandbox = sandbox();
    for line in ["convert digits.onnx", "pack digits.cbm", "sign digits.cbm --key key"] {
        sandbox.ok(&format!("{line} -o out.cbm"));
        let piped = sandbox.command(&format!("{line} -o /dev/stdout")).output().unwrap();
        assert!(piped.status.success() && piped.stdout == sandbox.read("out.cbm"), "{line}");
    }
}

/// Lets `meddle` at `digits.cbm` while the command, which has mapped it, waits for `late` to come through a pipe.
fn meddling(line: &str, late: &str, meddle: fn(&Sandbox)) -> (Sandbox, Output) {
    let sandbox = Sandbox::new();
    // A write within one tick of the clock would leave the time as it is.
    File::open(sandbox.path("digits.cbm")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    let (child, late) =
        (sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn(), sandbox.read(late));
    let mut pipe = File::create(sandbox.path("pipe")).unwrap();
    meddle(&sandbox);
    pipe.write_all(&late).unwrap();
    drop(pipe);
    let output = child.unwrap().wait_with_output().unwrap();
    (sandbox, output)
}

const WAITERS: [(&str, &str); 4] = [
    ("run digits.cbm -i pipe --output-dir out", "three.npy"),
    ("compare digits.cbm digits.cbm -i pipe", "three.npy"),
    ("pack digits.cbm pipe -o out", "digits.cbm"),
    ("embed digits.cbm --also pipe --lang c -o out", "digits.cbm"),
];

#[test]
fn a_mapped_model_outlives_its_replacement() {
    for (line, late) in WAITERS {
        let (_, replaced) = meddling(line, late, |sandbox| drop(sandbox.ok("convert three.npy -o digits.cbm")));
        assert!(replaced.status.success(), "{line}");
        assert_eq!(replaced, meddling(line, late, |_| ()).1);
    }
}

#[test]
fn a_mapped_model_that_is_written_into_gives_an_error_and_no_result() {
    let cut: fn(&Sandbox) = |sandbox| sandbox.write("digits.cbm", "");
    let overwritten: fn(&Sandbox) = |sandbox| {
        let len = sandbox.read("digits.cbm").len();
        File::options().write(true).open(sandbox.path("digits.cbm")).unwrap().write_all(&vec![0x7F; len]).unwrap();
    };
    for (line, late) in WAITERS {
        for meddle in [cut, overwritten] {
            let (sandbox, output) = meddling(line, late, meddle);
            assert_fails(&output, line, &["while it was being read"]);
            assert!(output.stdout.is_empty() && !sandbox.path("out").is_file(), "{line}");
            assert!(!sandbox.path("out/output0.npy").exists());
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn what_was_validated_cannot_be_written_over() {
    let sandbox = Sandbox::new();
    let (mapped, original) =
        (cbm_runtime::MappedFile::open(sandbox.path("digits.cbm")).unwrap(), sandbox.read("digits.cbm"));
    assert!(*mapped == original);
    File::options().write(true).open(sandbox.path("digits.cbm")).unwrap().write_all(&vec![0; original.len()]).unwrap();
    assert!(cbm_runtime::Model::open(&mapped).is_ok());
}
