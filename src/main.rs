fn main() -> std::process::ExitCode {
    omni_pack::cli::main()
}
