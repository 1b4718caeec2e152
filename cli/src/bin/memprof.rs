//! The `memprof` command, which records programs and measures machines.

fn main() -> std::process::ExitCode {
    memprof_recorder::logging::start_command_log("memprof");
    memprof::commands::main()
}
