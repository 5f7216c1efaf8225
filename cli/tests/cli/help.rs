//! Help, colours and completions.

use crate::sandbox::{Sandbox, says};

#[test]
fn help_ends_with_examples() {
    says(&Sandbox::new().ok("sign --help"), &["Examples:\ncbm sign model.cbm --key"]);
}

#[test]
fn no_color_wins_even_where_colours_are_forced() {
    let sandbox = Sandbox::new();
    let has_colour = |line: &str, no_color: &str| {
        let output = sandbox.command(line).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
        [output.stdout, output.stderr].concat().contains(&0x1B)
    };
    for line in ["--help", "run --help", "run --nonsense"] {
        assert_eq!([has_colour(line, ""), has_colour(line, "1")], [true, false], "{line}");
    }
    assert!(!has_colour("inspect digits.cbm", "1") && !has_colour("inspect absent.cbm", "1"));
}

#[test]
fn completions_know_commands_flags_and_targets() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        says(&sandbox.ok(&format!("completions {shell}")), &["keygen", "output-dir", "stm32f407"]);
    }
    says(&sandbox.ok("completions powershell"), &["keygen", "--output-dir"]);
}
