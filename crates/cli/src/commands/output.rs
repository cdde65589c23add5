//! `output`.

use std::collections::BTreeMap;

use shipway_engine::{Failure, Targets};
use shipway_project::Request;
use shipway_schema::{Json, Output, Problem, Secret};
use shipway_status::{StackOutputs, outputs};

use super::open::open_existing;
use crate::terminal::{plain, print, say};

pub(super) async fn output(
    request: &Request,
    targets: &Targets,
    name: Option<&str>,
    reveal: bool,
    json: bool,
) -> Result<(), Failure> {
    let StackOutputs { declared, of_entries } = outputs(&open_existing(request, targets).await?.state);
    let shown = |output: &Output| if output.secret && !reveal { Output::plain(Secret::MASK) } else { output.clone() };
    let has_secret = match name {
        None => {
            print_all(declared.iter().map(|(name, output)| (name, shown(output))).collect(), json);
            declared.values().any(|output| output.secret)
        }
        Some(name) => {
            let Some(output) = declared.get(name).or_else(|| of_entries.get(name)) else {
                let problem = Problem::unplaced(format!("the deployment has no output {name:?}"));
                return Err(vec![problem.suggest(name, declared.keys().chain(of_entries.keys()))].into());
            };
            print_one(&shown(output), json);
            output.secret
        }
    };
    if has_secret && !reveal {
        say("note: --reveal prints secrets");
    }
    Ok(())
}

fn print_all(outputs: BTreeMap<&String, Output>, json: bool) {
    if json {
        return print(format_args!(
            "{:#}",
            outputs.into_iter().map(|(name, output)| (name, output.value)).collect::<Json>()
        ));
    }
    for (name, output) in outputs {
        print(format_args!("{name} = {}", plain(&output.expose())));
    }
}

fn print_one(output: &Output, json: bool) {
    let text = if json { output.value.to_string() } else { output.expose() };
    if console::Term::stdout().is_term() {
        print(text.lines().map(plain).collect::<Vec<_>>().join("\n"));
    } else {
        // A script gets the very bytes.
        print(text);
    }
}
