//! Gives every flag an environment variable.

use std::env;

use clap::{Arg, Command};

use super::values;

/// `--some-flag` reads `WEIR_SOME_FLAG`. If that is unset, it reads the variable of
/// envoyproxy/ratelimit that its `env` attribute names. An empty variable counts as unset.
pub(super) fn bind(command: Command) -> Command {
    command.mut_subcommands(bind).mut_args(|arg| {
        let Some(flag) = arg.get_long() else { return arg };
        let is_set = |name: &str| values::variable(name).is_some();
        let ours = format!("WEIR_{}", flag.replace('-', "_").to_uppercase());
        if !is_set(&ours) && inherited_name(&arg).is_some_and(is_set) {
            arg
        } else if is_set(&ours) || env::var_os(&ours).is_none() {
            arg.env(ours)
        } else {
            arg.env(None)
        }
    })
}

/// The variable of envoyproxy/ratelimit that a flag declares. [`bind`] may replace it.
pub(super) fn inherited_name(arg: &Arg) -> Option<&str> {
    arg.get_env()?.to_str()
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
