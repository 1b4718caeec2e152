//! The `memreport` command, which reads recordings.

fn main() -> std::process::ExitCode {
    memprof_recorder::logging::start_command_log("memreport");
    memprof::memreport::main()
}
