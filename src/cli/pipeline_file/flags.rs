//! Options as they were given, so that those of a file and of the command line can be laid over each other.

use std::ffi::{OsStr, OsString};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::cli::options::Options;

/// One option with one value.
pub struct Given {
    pub key: String,
    /// None for a switch.
    pub value: Option<OsString>,
    /// Where in the file it stands, in bytes; none for a flag.
    pub offset: Option<usize>,
}

impl Given {
    /// With `=`, no value can pass for a flag.
    fn argument(&self) -> OsString {
        let mut argument = OsString::from(format!("--{}", self.key));
        argument.extend(self.value.iter().flat_map(|value| [OsStr::new("="), value]));
        argument
    }
}

/// The definitions of some options, and their parser.
pub struct Parser(Command);

impl Parser {
    pub fn of<T: Args>() -> Self {
        Self(
            T::augment_args(Command::new(""))
                .no_binary_name(true)
                .disable_help_flag(true)
                .args_override_self(true),
        )
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &Arg)> {
        self.0.get_arguments().filter_map(|argument| Some((argument.get_long()?, argument)))
    }

    pub fn find(&self, key: &str) -> Option<&Arg> {
        self.options().find(|(long, _)| *long == key).map(|(_, argument)| argument)
    }

    /// Of a single value the last counts; lists add up.
    pub fn parse<'a>(
        &mut self,
        given: impl IntoIterator<Item = &'a Given>,
    ) -> Result<ArgMatches, clap::Error> {
        self.0.try_get_matches_from_mut(given.into_iter().map(Given::argument))
    }
}

/// The [`Options`] on a command line that may name a pipeline file.
pub struct Flags {
    pub options: Options,
    pub(super) given: Vec<Given>,
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for (key, argument) in Parser::of::<Options>().options() {
            let id = argument.get_id().as_str();
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                given.extend(matches.get_raw(id).into_iter().flatten().map(|value| Given {
                    key: key.to_owned(),
                    value: argument.get_action().takes_values().then(|| value.to_owned()),
                    offset: None,
                }));
            }
        }
        Ok(Self { options: Options::from_arg_matches(matches)?, given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args_for_update(command)
    }
}
