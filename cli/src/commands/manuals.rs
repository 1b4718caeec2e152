//! `memprof completions` and `memprof man` describe both commands to shells and to `man`. What they
//! write is generated from the definitions of the arguments.

use crate::memreport;
use crate::output::to_stdout;
use anyhow::{Context, Result};
use clap::{Command, CommandFactory, ValueEnum};
use std::path::Path;

/// The arguments of `memprof completions`.
#[derive(clap::Args)]
pub struct CompletionsArguments {
    shell: clap_complete::Shell,
    #[arg(value_enum, default_value = "memprof")]
    program: CompletedProgram,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompletedProgram {
    Memprof,
    Memreport,
}

/// Prints a shell's completion script for one of the commands. The `memprof` argument is clap's
/// definition of that command.
pub fn print_completions(arguments: &CompletionsArguments, memprof: Command) -> Result<()> {
    let mut command = match arguments.program {
        CompletedProgram::Memprof => memprof,
        CompletedProgram::Memreport => memreport::MemreportArguments::command(),
    };
    let name = command.get_name().to_owned();

    // The generator panics if it cannot write, so it is not given stdout.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, name, &mut script);
    to_stdout(|out| out.write_all(&script))
}

/// Writes the manual pages of both commands into `folder`.
pub fn write_pages(folder: &Path, memprof: Command) -> Result<()> {
    let complaint = || format!("cannot write to {}", folder.display());
    std::fs::create_dir_all(folder).with_context(complaint)?;
    for command in [memprof, memreport::MemreportArguments::command()] {
        clap_mangen::generate_to(command, folder).with_context(complaint)?;
    }
    Ok(())
}
