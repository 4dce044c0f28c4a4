//! Links `th` statically, which saves the dynamic loader's 0.4 ms on every run.
//!
//! It is not position-independent either: relocating it would dirty 130 pages at every start, which
//! both forks then copy. The stack and the heap are still placed at random.
//!
//! `-C target-feature=+crt-static` does the same, but only through flags that `cargo install --git`
//! and `pip install` do not read from this repository. So the linker is given scripts, named like
//! the shared libraries that it asks for, that lead to their archives.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SHARED_LIBRARIES: [&str; 7] = ["c", "gcc_s", "m", "dl", "rt", "pthread", "util"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_ENV") != "gnu"
        || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        return Ok(());
    }
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".to_owned());
    let has = |file: &str| {
        let found = Command::new(&compiler).arg(format!("-print-file-name={file}")).output();
        found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
    };
    if !["libc.a", "libm.a", "libgcc_eh.a", "crtbeginT.o"].into_iter().all(has) {
        println!(
            "cargo::warning=the C library's static archives are missing, so th will start a little slower"
        );
        return Ok(());
    }

    let scripts = PathBuf::from(variable("OUT_DIR"));
    for library in SHARED_LIBRARIES {
        fs::write(
            scripts.join(format!("lib{library}.so")),
            "GROUP(-l:libm.a -l:libc.a -l:libgcc_eh.a -l:libgcc.a)",
        )?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", scripts.display());
    println!("cargo::rustc-link-arg-bins=-static");
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // A linker of the user's choosing, such as mold, may not read this script.
    let is_usual_linker =
        variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if is_usual_linker && variable("PROFILE") == "release" {
        println!("cargo::rerun-if-changed=startup.ld");
        println!("cargo::rustc-link-arg-bins=-T{}/startup.ld", variable("CARGO_MANIFEST_DIR"));
    }
    Ok(())
}
