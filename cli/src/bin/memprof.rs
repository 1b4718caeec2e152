fn main() -> std::process::ExitCode {
    memprof::commands::main()
}
