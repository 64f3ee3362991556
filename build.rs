//! Tells the library whether it is being optimised, which no `cfg` says.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-env=FORGE_BUILT_UNOPTIMISED=1");
    }
}
