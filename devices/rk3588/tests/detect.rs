//! `cbm-detect` as a user would run it, on a toy detector whose scores follow the frame's red.

#[path = "../../../vision/tests/common/mod.rs"]
mod toy;

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const HOSTILE_LABEL: &str = "\"\\\n\u{1b}[2J\u{202E}🐕";
const RAW: &str = "toy.cbm --raw rgb --size 64x32";

struct Folder(TempDir);

struct Outcome {
    lines: Vec<Value>,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("toy.cbm", &toy::toy_detector(&["cat", HOSTILE_LABEL]));
        folder
    }

    fn write(&self, name: &str, content: &[u8]) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cbm-detect"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    fn exits(&self, status: i32, arguments: &str, stdin: &[u8]) -> Outcome {
        self.write("stdin", stdin);
        let output = self.command(arguments).stdin(File::open(self.0.path().join("stdin")).unwrap()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{stdout}{stderr}");
        assert!(stdout.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{stdout:?}");
        Outcome { lines: stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), stderr }
    }
}

impl Outcome {
    /// The red of each frame, worked back from its best score.
    fn reds(&self) -> Vec<u8> {
        let red = |line: &Value| (line["objects"][0]["score"].as_f64().unwrap() / 0.9 * 255.0).round() as u8;
        self.lines.iter().map(red).collect()
    }

    #[track_caller]
    fn says(self, words: &[&str]) -> Self {
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "`{word}` is not in:\n{}", self.stderr));
        self
    }
}

fn raw_frame(red: u8) -> Vec<u8> {
    [red, 0, 0].repeat(64 * 32)
}

#[test]
fn a_frame_gives_a_line_of_json_and_the_start_up_times() {
    let outcome = Folder::new().exits(0, &format!("{RAW} --threads 2 --wait-memory 0"), &raw_frame(255));
    let objects = json!([
        {"class": 1, "label": HOSTILE_LABEL, "score": 0.9, "box": [8.0, 8.0, 24.0, 24.0]},
        {"class": 0, "label": "cat", "score": 0.5, "box": [40.0, 12.0, 64.0, 20.0]},
    ]);
    assert_eq!(outcome.lines, [json!({"frame": 0, "width": 64, "height": 32, "objects": objects})]);
    outcome.says(&["map", "validate", "memory clock", "checksums", "preprocess", "infer", "first result"]);
}

#[test]
fn frames_keep_their_order() {
    let reds: Vec<u8> = (100..=255).collect();
    let frames: Vec<u8> = reds.iter().copied().flat_map(raw_frame).collect();
    assert_eq!(Folder::new().exits(0, RAW, &frames).reds(), reds);
}

#[test]
fn flags_describe_the_pixels_and_their_padding() {
    let folder = Folder::new();
    assert_eq!(
        folder.exits(0, "toy.cbm --raw bgr --size 1x1 --stride 4", &[9, 9, 200, 9, 9, 9, 150, 9]).reds(),
        [200, 150]
    );
    let nv12 = [[100, 100, 0, 0], [100, 100, 0, 0], [0; 4], [0; 4], [128, 178, 0, 0], [0; 4]].concat().repeat(2);
    for (pixels, red) in [("nv12", 178), ("nv12-709", 187), ("nv12-full", 170), ("nv12-709-full", 179)] {
        let arguments = format!("toy.cbm --raw {pixels} --size 2x2 --stride 4 --rows 4");
        assert_eq!(folder.exits(0, &arguments, &nv12).reds(), [red; 2]);
    }
}

#[test]
fn a_short_last_frame_is_an_error_after_the_whole_ones() {
    let (folder, frames) = (Folder::new(), [raw_frame(200), raw_frame(100), vec![0; 1000]].concat());
    assert_eq!(folder.exits(1, RAW, &frames).says(&["frame 2", "1000 of 6144 bytes", "--size"]).reds(), [200, 100]);
    folder.exits(1, RAW, &[]).says(&["standard input is empty"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_does_not_wait_for_the_next_frame_and_neither_does_an_error() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::Shutdown;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::process::Stdio;

    // Unlike a pipe, a socket can be shut even while another test's new process holds a copy of it.
    let (folder, (results, output)) = (Folder::new(), UnixStream::pair().unwrap());
    let output = OwnedFd::from(output);
    let mut child = folder.command(RAW).stdin(Stdio::piped()).stdout(output).stderr(Stdio::null()).spawn().unwrap();
    let mut camera = child.stdin.take().unwrap();
    camera.write_all(&raw_frame(255)).unwrap();
    assert!(BufReader::new(&results).lines().next().unwrap().unwrap().starts_with(r#"{"frame":0,"#));
    results.shutdown(Shutdown::Read).unwrap();
    camera.write_all(&raw_frame(255)).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn unsuitable_models_are_refused_before_any_result() {
    let (folder, mut damaged) = (Folder::new(), toy::toy_detector(&["cat", "dog"]));
    let near_end = damaged.len() - 32;
    damaged[near_end] ^= 1;
    for (file, word) in [(damaged, "checksum"), (toy::toy_detector(&[]), "--labels"), (vec![7; 99], "not a CBM file")] {
        folder.write("toy.cbm", &file);
        assert!(folder.exits(1, RAW, &raw_frame(255)).says(&["toy.cbm", word]).lines.is_empty());
    }
}

#[test]
fn wrong_usage_says_what_to_give() {
    let folder = Folder::new();
    for (arguments, words) in [
        ("", ".cbm file"),
        ("toy.cbm --raw rgb", "--size"),
        ("toy.cbm --raw yuyv --size 2x2", "nv12"),
        ("toy.cbm --raw rgb --size 0x2", "out of range"),
        ("toy.cbm --raw rgb --size 2x2 --stride 2", "a row takes 6"),
        ("toy.cbm --raw rgb --size 2x2 frames.bin", "< FILE"),
        ("toy.cbm --score 25", "from 0 to 1"),
        ("toy.cbm --threads 0", "from 1 to 256"),
    ] {
        folder.exits(2, arguments, &[]).says(&[words]);
    }
}

#[cfg(feature = "images")]
mod images {
    use std::io::Cursor;

    use image::{ImageFormat, Rgb, RgbImage};

    use super::Folder;

    /// Grey, which JPEG keeps exactly, with a busy corner so that its data has bytes to escape.
    fn encoded(level: u8, format: ImageFormat) -> Vec<u8> {
        let pixel = |x: u32, y: u32| Rgb([if x < 16 { (x * y * 97) as u8 } else { level }; 3]);
        let mut file = Cursor::new(Vec::new());
        RgbImage::from_fn(64, 64, pixel).write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    #[test]
    fn images_of_any_format_may_follow_one_another() {
        let (jpeg, png, bmp) =
            (encoded(200, ImageFormat::Jpeg), encoded(150, ImageFormat::Png), encoded(100, ImageFormat::Bmp));
        let with_end_marker_in_comment = [&jpeg[..2], b"\xFF\xFE\x00\x04\xFF\xD9", &jpeg[2..]].concat();
        let stream = [&jpeg[..], &png, &bmp, &with_end_marker_in_comment, &[0; 7], &jpeg, &[0]].concat();
        assert_eq!(Folder::new().exits(0, "toy.cbm", &stream).reds(), [200, 150, 100, 200, 200]);
    }

    #[test]
    fn a_bad_image_in_a_stream_is_an_error_after_the_good_ones() {
        let (folder, jpeg) = (Folder::new(), encoded(200, ImageFormat::Jpeg));
        let cut = |format| encoded(200, format).split_last().unwrap().1.to_vec();
        for (bad, words) in [
            (cut(ImageFormat::Jpeg), "cut short"),
            (cut(ImageFormat::Png), "cut short"),
            (cut(ImageFormat::Bmp), "cut short"),
            ([&jpeg[..jpeg.len() - 9], &jpeg].concat(), "cut short"),
            (b"\xFF\xD8\xFF\xD9".to_vec(), "cannot be decoded"),
            (b"BM\xFF\xFF\xFF\xFF".to_vec(), "256 MiB"),
            (b"text".to_vec(), "not a JPEG"),
        ] {
            assert_eq!(folder.exits(1, "toy.cbm", &[&jpeg[..], &bad].concat()).says(&["frame 1", words]).reds(), [200]);
        }
    }

    #[test]
    fn a_bad_file_is_named() {
        let (folder, png) = (Folder::new(), encoded(150, ImageFormat::Png));
        folder.write("good.png", &png);
        folder.write("bad.png", &png[..60]);
        assert_eq!(folder.exits(0, "toy.cbm good.png good.png", &[]).reds(), [150; 2]);
        assert_eq!(
            folder.exits(1, "toy.cbm good.png bad.png", &[]).says(&["bad.png", "cannot be decoded"]).reds(),
            [150]
        );
        let jpeg = encoded(150, ImageFormat::Jpeg);
        folder.write("cut.jpg", &jpeg[..jpeg.len() - 9]);
        folder.write("trailer.jpg", &[&jpeg[..], b"a phone's additions"].concat());
        assert_eq!(folder.exits(1, "toy.cbm trailer.jpg cut.jpg", &[]).says(&["cut.jpg", "cut short"]).reds(), [150]);
        folder.exits(1, "toy.cbm missing.png", &[]).says(&["missing.png"]);
    }
}
