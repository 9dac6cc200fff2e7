//! `completions` and `man`, both made from the definition of the arguments.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::inspect::printed;
use super::status::Status;
use crate::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  etm2parquet completions bash > ~/.local/share/bash-completion/completions/etm2parquet"
)]
pub struct CompletionsArguments {
    shell: Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  etm2parquet man | man -l -")]
pub struct ManArguments {}

impl CompletionsArguments {
    pub(super) fn run(self, mut command: Command) -> Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "etm2parquet", &mut script);
        printed(io::stdout().write_all(&script)).map(|()| Status::Done)
    }
}

impl ManArguments {
    pub(super) fn run(self, command: Command) -> Result<Status> {
        printed(write_page(command, &mut io::stdout().lock())).map(|()| Status::Done)
    }
}

/// One page, with a section for each command.
fn write_page(command: Command, out: &mut dyn Write) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_extra_section(out)?;
    for subcommand in command.get_subcommands() {
        let (page, mut text) = (Man::new(subcommand.clone()), Vec::new());
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        page.render_extra_section(&mut text)?;
        writeln!(out, ".SH \"{}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(
            String::from_utf8_lossy(&text)
                .replace("\n.SH ", "\n.SS ")
                .as_bytes(),
        )?;
    }
    Ok(())
}
