//! Builds the library on loom, with no `RUSTFLAGS` that would reach its dependencies too.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(ratesluice_loom)");
    println!("cargo::rustc-cfg=ratesluice_loom");
    // Not Cargo features, so that `--all-features` cannot turn on the adapters here.
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    println!("cargo::rustc-cfg=feature=\"tokio\"");
}
