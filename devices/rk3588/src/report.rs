//! What the program prints: results on standard output, and all else on standard error.

use std::fmt::{self, Display, Write as _};
use std::fs;
use std::io::{self, Write as _};
use std::time::Instant;

use cbm_runtime::reader::Texts;
use cbm_vision::{Bounds, Detection};

use crate::pipeline::Times;

pub(crate) fn to_stderr(message: impl Display) {
    // In one write, which a serial console does not break up. There is nowhere left to report its failure.
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// One frame's results, which display as JSON.
pub(crate) struct Line<'a> {
    pub(crate) frame: usize,
    pub(crate) size: [u32; 2],
    pub(crate) objects: &'a [Detection],
    pub(crate) labels: Option<Texts<'a>>,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { frame, size: [width, height], .. } = self;
        write!(f, r#"{{"frame":{frame},"width":{width},"height":{height},"objects":["#)?;
        for (index, Detection { class, score, bounds }) in self.objects.iter().enumerate() {
            write!(f, r#"{}{{"class":{class},"#, if index == 0 { "" } else { "," })?;
            if let Some(label) = self.labels.and_then(|labels| labels.get(*class)) {
                write!(f, r#""label":"{}","#, Escaped(label))?;
            }
            let Bounds { left, top, right, bottom } = bounds;
            write!(f, r#""score":{score:.3},"box":[{left:.1},{top:.1},{right:.1},{bottom:.1}]}}"#)?;
        }
        f.write_str("]}")
    }
}

/// The inside of a JSON string in printable ASCII, which is inert in a terminal too.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if !br#""\<"#.contains(&byte) => f.write_char(byte.into()),
            _ => write!(f, "\\u{unit:04x}"),
        })
    }
}

/// The phases from the start of the program to its first result.
pub(crate) struct Startup {
    start: Instant,
    ends: Vec<(&'static str, Instant)>,
}

impl Startup {
    pub(crate) fn begin() -> Self {
        Self { start: Instant::now(), ends: Vec::new() }
    }

    pub(crate) fn finish(&mut self, phase: &'static str) {
        self.ends.push((phase, Instant::now()));
    }

    /// Prints them all, once the first frame, which took these `times`, has been reported.
    pub(crate) fn print(mut self, times: &Times) {
        self.ends.extend([("first frame", times.read), ("preprocess", times.preprocessed), ("infer", times.inferred)]);
        self.finish("postprocess");
        let row = |name: &str, from: Instant, to: Instant| {
            format!("\n  {name:14}{:9.2} ms", to.duration_since(from).as_secs_f64() * 1e3)
        };
        let (mut text, mut last) = (String::from("start-up:"), self.start);
        for (phase, end) in self.ends {
            text += &row(phase, std::mem::replace(&mut last, end), end);
        }
        text += &row("first result", self.start, last);
        if let Some((seconds, _)) = fs::read_to_string("/proc/uptime").unwrap_or_default().split_once(' ') {
            text += &format!(", {seconds} s after the kernel started");
        }
        to_stderr(text);
    }
}
