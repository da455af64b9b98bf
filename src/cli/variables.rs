//! Gives every flag an environment variable.

use std::env;

use clap::{Arg, Command};

use super::values;

/// Flags under these headings are named after envoyproxy/ratelimit's variables, and read them too.
pub(super) const POLICY: &str = "Reading policies";
pub(super) const DECISIONS: &str = "Decisions";
pub(super) const REPLIES: &str = "Replies";
pub(super) const TELEMETRY: &str = "Logs, metrics and traces";

/// `--some-flag` reads `WEIR_SOME_FLAG`. An empty variable counts as unset.
pub(super) fn bind(command: Command) -> Command {
    command.mut_subcommands(bind).mut_args(|arg| {
        let Some(name) = name(&arg) else { return arg };
        let is_set = |name: &str| values::variable(name).is_some();
        let ours = format!("WEIR_{name}");
        if inherited_name(&arg).is_some() && !is_set(&ours) && is_set(&name) {
            arg.env(name)
        } else if is_set(&ours) || env::var_os(&ours).is_none() {
            arg.env(ours)
        } else {
            arg
        }
    })
}

fn name(arg: &Arg) -> Option<String> {
    arg.get_long().map(|flag| flag.replace('-', "_").to_uppercase())
}

/// The variable of envoyproxy/ratelimit that a flag reads too.
pub(super) fn inherited_name(arg: &Arg) -> Option<String> {
    name(arg).filter(|_| {
        arg.get_help_heading()
            .is_some_and(|it| [POLICY, DECISIONS, REPLIES, TELEMETRY].contains(&it))
    })
}

/// Makes a flag that works alone, as `--flag=false`, and by a variable spelt as Go reads them.
pub(super) trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        self.action(clap::ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_parser(clap::builder::BoolishValueParser::new())
            .hide_possible_values(true)
            .hide_default_value(true)
            .required(false)
    }
}
