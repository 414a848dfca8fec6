//! The command line. This file picks the command, and turns its result into an exit code. Each command
//! has a file, which parses its flags, calls one job and prints.
//!
//! | Other file | Job |
//! |---|---|
//! | `shared` | The flags of all commands, and the way from them to Redis |
//! | `site` | Finds the layout files and the config file |
//! | `terminal` | Shows a job's progress and warnings |
//! | `signals` | SIGTERM and Ctrl-C |
//! | `private_redis` | The child Redis that is used when no URL is given |

pub mod check;
pub mod export;
pub mod import;
pub mod init;
pub mod inspect;
pub mod migrate;
pub mod openapi;
pub mod private_redis;
pub mod removal;
pub mod serve;
pub mod shared;
pub mod signals;
pub mod site;
pub mod terminal;
pub mod usage;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::removal::{Erase, Forget};
use self::shared::Shared;
use crate::telemetry;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Register pending layout versions, then serve HTTP
    Serve(serve::Serve),
    /// Write the built-in layouts and config file into a directory
    Init(init::Init),
    /// Validate the files without Redis, and print each layout's bit map and size
    Check,
    /// Register pending layout versions, then upgrade stored records and periods
    Migrate(migrate::Migrate),
    /// Unregister a layout
    Forget(Forget),
    /// Take back an actor's likes, and remove their marks and their id
    Erase(Erase),
    /// Show a record's keys, version, TTLs, raw bytes and values
    Inspect(inspect::Inspect),
    /// Show Redis's memory by layout, policy and audiences
    Usage(usage::Usage),
    /// Load records from NDJSON, CSV or another Redis
    Import(Box<import::Import>),
    /// Write a layout's records to standard output
    Export(export::Export),
    /// Print the OpenAPI document for the layout files
    Openapi,
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let matches = with_environment(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` closes the pipe when it has had enough, which needs no message.
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, shared }: Cli) -> anyhow::Result<()> {
    // The other commands print their own errors, which a log of failed calls would only repeat.
    let default_log = if let Command::Serve(_) = command { "info" } else { "error" };
    telemetry::start_logs(shared.log.as_deref().unwrap_or(default_log))?;
    match command {
        Command::Serve(serve) => serve.run(&shared),
        Command::Init(init) => init.run(),
        Command::Check => check::run(&shared),
        Command::Migrate(migrate) => migrate.run(&shared),
        Command::Forget(forget) => forget.run(&shared),
        Command::Erase(erase) => erase.run(&shared),
        Command::Inspect(inspect) => inspect.run(&shared),
        Command::Usage(usage) => usage.run(&shared),
        Command::Import(import) => import.run(&shared),
        Command::Export(export) => export.run(&shared),
        Command::Openapi => openapi::run(&shared),
    }
}

fn is_broken_pipe(error: &std::io::Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}

/// Lets every flag of every command read `TALLYBIT_<FLAG>`.
fn with_environment(command: clap::Command) -> clap::Command {
    command.mut_args(with_variable).mut_subcommands(with_environment)
}

fn with_variable(flag: Arg) -> Arg {
    let Some(long) = flag.get_long() else { return flag };
    let variable = format!("TALLYBIT_{}", long.to_uppercase().replace('-', "_"));
    // `--help` would otherwise print the values, and a URL may hold a password.
    let flag = flag.env(variable).hide_env_values(true);
    match flag.get_action() {
        // A switch's variable may then be `1` or `yes` as well as `true`.
        ArgAction::SetTrue => flag.value_parser(BoolishValueParser::new()),
        _ => flag,
    }
}
