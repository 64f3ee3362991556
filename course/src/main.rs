//! `cargo course`.

fn main() -> std::process::ExitCode {
    forge_course::main()
}
