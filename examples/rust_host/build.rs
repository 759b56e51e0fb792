use std::{env, process::Command};

/// This example shares its kernel with the one in C.
const KERNELS: &str = "../c_host/kernels";

fn main() {
    let out = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    let status = Command::new("shadergen")
        .args(["build", "--source", KERNELS, "--out", &out, "--emit", "rust"])
        .status()
        .expect("shadergen should be on the PATH");
    assert!(status.success(), "the shaders did not build");
    println!("cargo:rerun-if-changed={KERNELS}"); // name your include folders and project file too
}
