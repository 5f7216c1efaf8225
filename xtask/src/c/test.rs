//! `cargo xtask c-test`: all that needs a C compiler.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};

use super::{WARNINGS, Workshop, capi, emulator, run};
use crate::board::Board;

type Check = fn(&Workshop) -> Result<()>;

pub(crate) fn all() -> Result<()> {
    let workshop = Workshop::new()?;
    for name in ["digits.cbm", "digits.onnx", "digits-int8.onnx"] {
        workshop.copy_in(&crate::root().join("examples/digits").join(name), name)?;
    }
    let checks: [(&str, Check); 6] = [
        ("a firmware stages, switches and updates models on an emulated STM32F405", life_in_the_field),
        ("the staging fragment fails the link on overflow and on overlap", linker_fragment),
        ("the STM32 example builds with CMake and passes its self-test", stm32_example),
        ("the Linux example is clean under AddressSanitizer and valgrind", linux_example),
        ("embedded awkward names compile and run as C and C++", embedded_names),
        ("the reader example needs no runtime", reader_example),
    ];
    for (claim, check) in checks {
        check(&workshop).with_context(|| format!("it is not so that {claim}"))?;
        println!("ok: {claim}");
    }
    Ok(())
}

fn life_in_the_field(workshop: &Workshop) -> Result<()> {
    let commands = "keygen -o key
        keygen -o stranger
        convert digits.onnx --target cortex-m4 -o float.cbm
        convert digits-int8.onnx --target generic -o int8.cbm
        pack float.cbm int8.cbm -o unsigned.cbm
        sign unsigned.cbm --key key --counter 2 -o first.cbm
        convert digits-int8.onnx --target cortex-m4 -o int8.cbm
        pack float.cbm int8.cbm -o stripped.cbm
        sign stripped.cbm --key key --counter 3 -o second.cbm
        sign stripped.cbm --key key --counter 1 -o older.cbm
        sign stripped.cbm --key stranger --counter 3 -o stranger.cbm
        embed first.cbm --lang c --public-key key.pub --also second.cbm -o first.h
        validate second.cbm --firmware first.h --public-key key.pub --target stm32f405";
    commands.lines().try_for_each(|line| workshop.cbm(line).map(drop))?;
    for name in ["second", "older", "stranger", "stripped"] {
        workshop.cbm(&format!("embed {name}.cbm --lang c --incbin -o {name}.h"))?;
    }
    let elf = workshop.firmware("tests/firmware/field.c", "-Tfield.ld")?;
    let starts = emulator(Board::Stm32f405, false).run(&elf)?.all("start").count();
    ensure!(starts == 6, "the firmware started {starts} times");
    Ok(())
}

/// It links the firmware of [`life_in_the_field`] with a region that is wrong.
fn linker_fragment(workshop: &Workshop) -> Result<()> {
    let script = std::fs::read_to_string(capi("tests/firmware/field.ld"))?;
    let mistakes =
        [("LENGTH = 32K", "LENGTH = 31K", "`CBM_STAGING' overflowed"), ("0x20008000", "0x20007800", "overlaps RAM")];
    for (right, wrong, complaint) in mistakes {
        std::fs::write(workshop.path("wrong.ld"), script.replace(right, wrong))?;
        match workshop.firmware("tests/firmware/field.c", "-Twrong.ld") {
            Ok(_) => bail!("it linked with {wrong}"),
            Err(error) => ensure!(error.to_string().contains(complaint), error),
        }
    }
    Ok(())
}

/// Builds an example into a folder of the same name.
fn cmake(workshop: &Workshop, example: &str, options: &[&str], toolchain: Option<(&str, OsString)>) -> Result<()> {
    let mut configure = workshop.command("cmake", &format!("-B {example} -S"));
    configure.arg(capi("examples").join(example)).args(options);
    configure.arg(format!("-DCBM_TARGET_DIR={}", crate::target_dir().display()));
    run(configure.arg(format!("-DCBM_COMMAND={}", workshop.cbm.display())))?;
    run(workshop.command("cmake", &format!("--build {example}")).envs(toolchain)).map(drop)
}

fn stm32_example(workshop: &Workshop) -> Result<()> {
    cmake(workshop, "stm32", &[&format!("-DCBM_CARGO_OPTIONS={}", crate::ANY_TOOLCHAIN)], crate::cross_toolchain())?;
    let transcript = emulator(Board::Stm32f405, false).run(&workshop.path("stm32/firmware"))?;
    ensure!(transcript.all("self_test").count() == 1, "it did not run the self-test");
    Ok(())
}

fn linux_example(workshop: &Workshop) -> Result<()> {
    let sanitizers = "-fsanitize=address,undefined -fno-sanitize-recover=all";
    cmake(workshop, "linux", &[&format!("-DCMAKE_C_FLAGS=-std=c99 {WARNINGS} {sanitizers}")], None)?;
    for program in ["linux/run", "linux/run_shared"] {
        ensure!(run(&mut workshop.command(workshop.path(program), "digits.cbm"))?.contains("self-test passed"));
        let refusal = run(&mut workshop.command(workshop.path(program), "digits.onnx")).err();
        ensure!(refusal.is_some_and(|error| error.to_string().ends_with("make a .cbm file with `cbm convert`")));
    }
    // AddressSanitizer sees only the C and the C library's calls. Valgrind sees the Rust too.
    host_program(workshop, "cc", "", "examples/linux/main.c")?;
    for model in ["digits.cbm", "second.cbm float"] {
        run(&mut workshop
            .command("valgrind", &format!("--quiet --error-exitcode=3 --leak-check=full ./program {model}")))?;
    }
    Ok(())
}

/// Builds `program` with the library of [`linux_example`].
fn host_program(workshop: &Workshop, compiler: &str, options: &str, source: &str) -> Result<()> {
    let mut compile = workshop.command(compiler, &format!("{WARNINGS} {options} -o program -I. -I"));
    compile.args([capi("include"), capi(source)]);
    run(compile.args(["-xnone", "linux/cbm/libcbm.a", "-Wl,--gc-sections", "-lpthread", "-ldl", "-lm"])).map(drop)
}

fn embedded_names(workshop: &Workshop) -> Result<()> {
    // The path passes through a C string and then the assembler's.
    let path = "awk\"\\??=é.cbm";
    workshop.copy_in(&crate::root().join("cli/tests/cli/embedded/awkward.cbm"), path)?;
    std::fs::write(workshop.path("again.c"), "#include \"awkward.h\"\nconst uint8_t *again = awkward_model;\n")?;
    for form in ["", "--incbin"] {
        workshop.cbm(&format!("embed {path} --lang c --name awkward -o awkward.h {form}"))?;
        for (compiler, options) in [("cc", "-std=c99 again.c"), ("c++", "-std=c++11 -xc++")] {
            host_program(workshop, compiler, options, "tests/host/embedded.c")?;
            run(&mut workshop.command(workshop.path("program"), ""))?;
        }
    }
    Ok(())
}

fn reader_example(workshop: &Workshop) -> Result<()> {
    cmake(workshop, "reader", &[&format!("-DCMAKE_C_FLAGS=-std=c99 {WARNINGS}")], None)?;
    ensure!(run(&mut workshop.command(workshop.path("reader/walk"), ""))?.contains("bytes of weights"));
    let library = std::fs::read(workshop.path("reader/cbm/libcbm.a"))?;
    ensure!(!library.windows(11).any(|name| name == b"cbm_runtime"), "the library holds the runtime");
    Ok(())
}
