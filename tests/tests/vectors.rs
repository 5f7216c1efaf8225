//! Holds `spec/vectors` to the code that builds it, and the reader to `spec/vectors`.
//!
//! `CBM_REFRESH_VECTORS=1 cargo test -p cbm-tests --test vectors` writes them again, but never the frozen sets.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use cbm_format::ErrorKind;
use cbm_reader::Model;
use cbm_tests::RawFile;
use cbm_tests::contents::contents;
use cbm_tests::vectors::{Invalid, invalid, valid};

const MANIFEST: &str = "manifest.tsv";
const CONTENTS: &str = "contents.tsv";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/vectors");
    if env::var_os("CBM_REFRESH_VECTORS").is_some() {
        listing(&folder).iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
        built().iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
    }
    folder
});

fn built() -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut manifest = String::from("file\tcode\terror\toffset\tcontents\n");
    let mut add = |name: String, columns: String, file: RawFile| {
        manifest += &format!("{name}\t{columns}\n");
        assert!(files.insert(name, file.0).is_none(), "two vectors have one name");
    };
    let mut listed = String::new();
    for (name, shows, file) in valid() {
        let name = format!("valid/{name}.cbm");
        listed += &contents(&name, &Model::open(&file.aligned()).unwrap());
        add(name, format!("0\t-\t-\t{shows}"), file);
    }
    for Invalid { name, kind, offset, file } in invalid() {
        add(format!("invalid/{name}.cbm"), format!("{}\t{kind:?}\t{offset}\t-", kind.code()), file);
    }
    files.insert(MANIFEST.into(), manifest.into_bytes());
    files.insert(CONTENTS.into(), listed.into_bytes());
    files
}

fn listing(folder: &Path) -> Vec<String> {
    let files_in = |part: &'static str| {
        let entries = fs::read_dir(folder.join(part)).unwrap();
        entries.map(move |entry| format!("{part}/{}", entry.unwrap().file_name().display()))
    };
    let mut names: Vec<String> = files_in("valid").chain(files_in("invalid")).collect();
    names.extend([MANIFEST, CONTENTS].into_iter().filter(|name| folder.join(name).exists()).map(String::from));
    names.sort();
    names
}

#[test]
fn committed_vectors_are_the_built_ones() {
    let built = built();
    assert_eq!(listing(&FOLDER), built.keys().cloned().collect::<Vec<_>>());
    for (name, bytes) in built {
        assert!(fs::read(FOLDER.join(&name)).unwrap() == bytes, "{name} differs; CBM_REFRESH_VECTORS=1 rewrites it");
    }
}

#[test]
fn reader_gives_the_manifests_verdicts() {
    let manifest = fs::read_to_string(FOLDER.join(MANIFEST)).unwrap();
    for line in manifest.lines().skip(1) {
        let name = line.split('\t').next().unwrap();
        let verdict = match RawFile(fs::read(FOLDER.join(name)).unwrap()).verify() {
            Ok(()) => "0\t-\t-".into(),
            Err(error) => format!("{}\t{:?}\t{}", error.kind().code(), error.kind(), error.offset()),
        };
        assert_eq!(line.rsplit_once('\t').unwrap().0, format!("{name}\t{verdict}"));
    }
}

#[test]
fn every_error_that_a_file_can_cause_has_a_vector() {
    use ErrorKind::*;
    let covered: HashSet<ErrorKind> = invalid().iter().map(|vector| vector.kind).collect();
    let missing: Vec<ErrorKind> = ErrorKind::ALL.iter().copied().filter(|kind| !covered.contains(kind)).collect();
    assert_eq!(missing, [Misaligned, NotConstant, WrongElementType, BigEndianHost], "only the caller causes these");
}
