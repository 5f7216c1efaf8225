//! A process that dies while it saves.

use std::io::Write;
use std::process::{self, Command};
use std::{env, fs};

const TARGET: &str = "CBM_TEST_DIE_WHILE_SAVING";

#[test]
fn death_during_a_write_leaves_the_old_file() {
    if let Some(path) = env::var_os(TARGET) {
        // Like a kill, this runs no destructor.
        cbm_writer::save_with(path.as_ref(), |file| file.write_all(b"half of a").map(|()| process::exit(9))).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old.cbm"), folder.path().join("new.cbm"));
    fs::write(&old, "old").unwrap();
    for path in [&old, &new] {
        let child = Command::new(env::current_exe().unwrap()).env(TARGET, path).output().unwrap();
        assert_eq!(child.status.code(), Some(9));
    }
    assert_eq!(fs::read(old).unwrap(), b"old");
    assert!(!new.exists());

    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, open};
        let has_nameless_files = open(folder.path(), OFlags::TMPFILE | OFlags::RDWR, Mode::RUSR).is_ok();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), if has_nameless_files { 1 } else { 3 });
    }
}
