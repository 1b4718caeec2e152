//! The `memreport` command, which reads recordings.

fn main() -> std::process::ExitCode {
    memprof_recorder::logging::start_command_log("memreport");
    memprof_sampler::sys::map_large_blocks();
    memprof::memreport::main()
}
