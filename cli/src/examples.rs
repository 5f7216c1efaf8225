//! The examples at the end of each command's help.

/// A command's examples are those that start with its name.
const EXAMPLES: &[&str] = &[
    "convert model.onnx -o model.cbm --labels labels.txt --scale 1/255",
    "convert model.tflite -o model.cbm --target stm32f407 --ram 46K",
    "convert model.onnx -o model.cbm --quantize int8 --calibrate photos --scale 1/255",
    "convert weights.safetensors -o weights.cbm",
    "inspect model.cbm",
    "inspect model.cbm --html report.html",
    "inspect weights.cbm --tensor conv1.weight",
    "validate model.cbm --target stm32f407",
    "validate signed.cbm --public-key key.pub",
    "run model.cbm --input photo.jpg",
    "run model.cbm --input a.npy --input b.npy --output-dir results",
    "run yolov8n.cbm --input photo.jpg --draw boxes.png",
    "bench model.cbm",
    "bench model.cbm --threads 1 --runs 100 --json",
    "compare int8.cbm float.cbm --input photo.jpg",
    "compare model.cbm expected.npy --input x.npy --tolerance 0.001",
    "export model.cbm -o weights.safetensors",
    "embed model.cbm --lang c -o model.h",
    "embed model.cbm --lang rust --public-key key.pub -o model.rs",
    "pack wake.cbm commands.cbm -o both.cbm",
    "keygen -o key",
    "sign model.cbm --key key --counter 2 -o signed.cbm",
    "completions bash > ~/.local/share/bash-completion/completions/cbm",
    "completions fish > ~/.config/fish/completions/cbm.fish",
];

pub(crate) fn add(command: clap::Command) -> clap::Command {
    let heading = *command.get_styles().get_header();
    let lines: String = of(command.get_name()).map(|example| format!("\n  cbm {example}")).collect();
    command.after_help(format!("{heading}Examples:{heading:#}{lines}"))
}

fn of(command: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.iter().copied().filter(move |example| example.split(' ').next() == Some(command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_they_parse() {
        for command in crate::usage().get_subcommands() {
            assert!(of(command.get_name()).next().is_some(), "{command}");
        }
        for example in EXAMPLES {
            let words = ["cbm"].into_iter().chain(example.split(' ').take_while(|&word| word != ">"));
            assert_eq!(crate::usage().try_get_matches_from(words).err().map(|error| error.to_string()), None);
        }
    }
}
