fn main() -> std::process::ExitCode {
    memprof::memreport::main()
}
