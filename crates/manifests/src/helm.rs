//! Renders a chart, and gives its hooks their places.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use shipway_schema::manifest::{Chart, Manifests, Object};
use shipway_schema::stack::Data;
use shipway_schema::{Json, Name, OpId, Problem, Span};
use tempfile::NamedTempFile;

use crate::tools::printed;
use crate::{MOST_BYTES, Reader, references};

const HOOK: &str = "helm.sh/hook";

impl Reader<'_> {
    pub(crate) fn chart(
        &mut self,
        id: &OpId,
        name: &Name,
        entry: &Manifests,
        chart: &Chart,
        namespace: &str,
    ) -> Result<Vec<Object>, Box<Problem>> {
        let (span, folder) = (chart.chart.span, self.folder);
        let values = chart.values.as_ref().map_or(Ok(json!({})), |values| plain_values(values, entry.substitute))?;
        let inline = temporary(&values.to_string(), span)?;
        let files: Vec<&Path> = chart.values_files.iter().map(Path::new).chain([inline.path()]).collect();
        let render_with = |files: &[&Path]| {
            let mut helm = Command::new("helm");
            helm.args(["template", "--include-crds", "--skip-tests"]).current_dir(folder);
            let options = [("repo", &chart.repo), ("version", &chart.version), ("kube-version", &chart.kube_version)];
            helm.args(options.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))));
            helm.arg(format!("--namespace={}", chart.namespace.as_deref().unwrap_or(namespace)));
            helm.args(chart.api_versions.iter().map(|version| format!("--api-versions={}", one_item(version))));
            helm.args(files.iter().map(|file| format!("--values={}", one_item(&file.to_string_lossy()))));
            let text = printed(
                helm.args(["--", chart.release.as_deref().unwrap_or(name.as_str()), &chart.chart.value]),
                span,
            )?;
            // Helm reports a pull from a registry on the same stream, before the first document.
            Ok::<_, Box<Problem>>(text.find("---\n").map(|start| text[start..].to_owned()).unwrap_or_default())
        };
        let text = render_with(&files)?;
        if let Some(template) = first_difference(&text, &render_with(&files)?) {
            let problem = Problem::new(
                span,
                format!("{template} is different each time that it is rendered, so each deploy would change it"),
            );
            return Err(Box::new(problem.hint(
                "set the values that it makes at random, or have it use a Secret of your own, as with `existingSecret`",
            )));
        }
        let known_problems = self.problems.len();
        let mut objects = self.objects(id, entry, &format!("helm {}", chart.chart.value), &text);
        if entry.substitute && self.problems.len() == known_problems {
            let copies =
                files.iter().map(|file| marked_copy(&folder.join(file), span)).collect::<Result<Vec<_>, _>>()?;
            let marked: Vec<_> = copies
                .iter()
                .zip(&files)
                .map(|(copy, file)| copy.as_ref().map_or(*file, NamedTempFile::path))
                .collect();
            if marked != files
                && let Some(template) = references::altered_in(&text, &render_with(&marked)?)
            {
                let message = format!(
                    "{template} encodes or changes a value that is a reference, so it would be deployed with the reference's own text"
                );
                let hint = "put the value in a Secret of your own, under `stringData`, and have the chart use that, as with `existingSecret`";
                return Err(Box::new(Problem::new(span, message).hint(hint)));
            }
        }
        objects.retain_mut(|object| {
            place_hook(object, chart).unwrap_or_else(|problem| {
                self.problems.push(*problem);
                false
            })
        });
        Ok(objects)
    }
}

/// Helm reads the value of a flag that may be repeated as a line of CSV, so a comma would start a second item.
fn one_item(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

fn temporary(values: &str, span: Span) -> Result<NamedTempFile, Box<Problem>> {
    let file = NamedTempFile::new().and_then(|file| std::fs::write(&file, values).map(|()| file));
    file.map_err(|error| Box::new(Problem::new(span, format!("cannot write the chart's values: {error}"))))
}

/// A file of values with its references spelled otherwise, if it has any.
fn marked_copy(path: &Path, span: Span) -> Result<Option<NamedTempFile>, Box<Problem>> {
    let values = shipway_stackfile::read_text(path, MOST_BYTES).unwrap_or_default();
    let marked = references::marked(&values);
    (marked != values).then(|| temporary(&marked, span)).transpose()
}

/// The template in which two renderings part.
fn first_difference<'t>(one: &'t str, other: &str) -> Option<&'t str> {
    let same = one.lines().zip(other.lines()).take_while(|(one, other)| one == other);
    (one != other).then(|| same.filter_map(|(line, _)| line.strip_prefix("# Source: ")).last().unwrap_or("the chart"))
}

/// References pass through Helm as text, for `substitute` to fill in.
fn plain_values(data: &Data, substitutes: bool) -> Result<Json, Box<Problem>> {
    Ok(match data {
        Data::Null(_) => Json::Null,
        Data::Scalar { text, .. } if text.as_text().is_none() && !substitutes => {
            return Err(Box::new(
                Problem::new(text.span, "this value is not known when the chart is rendered")
                    .hint("add substitute: true to the entry"),
            ));
        }
        Data::Scalar { text, bare } => match text.as_text() {
            Some(plain) if !substitutes || !plain.contains("${") => {
                Data::typed(plain).filter(|_| *bare).unwrap_or_else(|| plain.into())
            }
            _ => text.to_string().into(),
        },
        Data::List(items, _) => items.iter().map(|item| plain_values(item, substitutes)).collect::<Result<_, _>>()?,
        Data::Map(fields, _) => fields
            .iter()
            .map(|(key, value)| Ok((key.value.clone(), plain_values(value, substitutes)?)))
            .collect::<Result<_, Box<Problem>>>()?,
    })
}

/// Gives whether the object is deployed.
fn place_hook(object: &mut Object, chart: &Chart) -> Result<bool, Box<Problem>> {
    let metadata = &object.body["metadata"];
    let Some(written) = metadata["annotations"][HOOK].as_str() else { return Ok(true) };
    let (name, events): (_, Vec<_>) =
        (metadata["name"].as_str().unwrap_or_default(), written.split(',').map(str::trim).collect());
    if chart.skip_hooks.iter().any(|skipped| skipped == name) {
        return Ok(false);
    }
    let (phase, upgrade) = match (events.contains(&"pre-install"), events.contains(&"post-install")) {
        (true, _) => (-1, "pre-upgrade"),
        (_, true) => (1, "post-upgrade"),
        _ => {
            let problem = Problem::new(
                chart.chart.span,
                format!("the chart's hook {name:?} is for {written}, and Shipway runs only install hooks"),
            );
            return Err(Box::new(problem.hint(format!("if the chart works without it, add skipHooks: [{name}]"))));
        }
    };
    let weight = metadata["annotations"]["helm.sh/hook-weight"].as_str().and_then(|weight| weight.parse().ok());
    (object.phase, object.once) = ((phase, weight.unwrap_or_default()), !events.contains(&upgrade));
    Ok(true)
}
