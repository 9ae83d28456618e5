//! Generates docs/options.md from the definitions of both command lines, and checks that it is current.

use clap::{Arg, CommandFactory};

use crate::cli::Cli;
use crate::replicadb::options::{Definition, Id, OPTIONS};

const REFRESH: &str = "UPDATE_DOCS=1 cargo test --bin rowferry reference";

fn reference() -> String {
    let mut page = format!("# Options\n\nGenerated from the program's definitions by `{REFRESH}`.\n");
    for command in Cli::command().get_subcommands() {
        page += &subcommand(command);
    }
    page + &replicadb()
}

fn subcommand(command: &clap::Command) -> String {
    let (name, about) = (command.get_name(), command.get_about().unwrap());
    let mut text =
        format!("\n## rowferry {name}\n\n{about}.\n\n```text\n{}\n```\n", command.get_after_help().unwrap());
    let arguments: Vec<&Arg> = command.get_arguments().collect();
    for group in arguments.chunk_by(|one, next| one.get_help_heading() == next.get_help_heading()) {
        let heading = group[0].get_help_heading().unwrap_or("Arguments");
        text += &format!("\n### {heading}\n\n| Name | Meaning |\n|---|---|\n");
        text.extend(
            group.iter().map(|argument| format!("| `{}` | {} |\n", usage(argument), meaning(argument))),
        );
    }
    text
}

fn usage(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter},"));
    let long = argument.get_long().map(|name| format!("--{name}"));
    let value =
        argument.get_action().takes_values().then(|| argument.get_value_names().unwrap()[0].to_string());
    [short, long, value].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn meaning(argument: &Arg) -> String {
    let mut text = format!("{}.", argument.get_help().unwrap());
    if argument.get_action().takes_values() {
        for choice in argument.get_possible_values() {
            let is_default = argument.get_default_values().iter().any(|value| value == choice.get_name());
            let help = choice.get_help().map(|help| format!(": {help}")).unwrap_or_default();
            text +=
                &format!("<br>`{}`{}{help}", choice.get_name(), if is_default { " (default)" } else { "" });
        }
    }
    text
}

fn replicadb() -> String {
    let code = |text: Option<String>| text.map(|text| format!("`{text}`")).unwrap_or_default();
    let row = |definition: &Definition| {
        let meaning = match definition.id {
            Id::Unsupported(feature) => format!("Refused: {feature} are not supported yet"),
            _ => definition.help.to_owned(),
        };
        format!("| {} | {} | {meaning}. |\n", code(definition.usage()), code(definition.key()))
    };
    format!(
        "\n## ReplicaDB's command line\n\n\
         Used when there is no subcommand, or when the program is named `replicadb`.\n\
         [Coming from ReplicaDB](replicadb.md) has the rules and the differences.\n\n\
         | Flag | Options-file key | Meaning |\n|---|---|---|\n{}",
        OPTIONS.iter().map(row).collect::<String>()
    )
}

#[test]
fn the_options_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/options.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "docs/options.md is stale; run {REFRESH}");
}
