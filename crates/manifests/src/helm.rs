//! Renders a chart with the real `helm`.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use shipway_schema::manifest::{Chart, Manifests};
use shipway_schema::stack::Data;
use shipway_schema::{Json, Name, Problem};
use tempfile::NamedTempFile;

use crate::limits::MAX_BYTES;
use crate::{references, tools};

/// A chart with its name, namespace and values.
pub(crate) struct Release<'a> {
    folder: &'a Path,
    chart: &'a Chart,
    name: &'a str,
    namespace: &'a str,
    /// The entry's own `values`.
    inline_values: NamedTempFile,
}

impl<'a> Release<'a> {
    /// `name` and `namespace` hold unless the chart's entry has its own.
    pub fn new(
        folder: &'a Path,
        name: &'a Name,
        entry: &Manifests,
        chart: &'a Chart,
        namespace: &'a str,
    ) -> Result<Self, Box<Problem>> {
        let values = match &chart.values {
            Some(values) => values_as_json(values, entry)?,
            None => json!({}),
        };
        Ok(Self {
            folder,
            chart,
            name: chart.release.as_deref().unwrap_or(name.as_str()),
            namespace: chart.namespace.as_deref().unwrap_or(namespace),
            inline_values: write_values(&values.to_string(), chart)?,
        })
    }

    /// Renders it twice, to refuse a chart that makes values at random.
    pub fn render(&self) -> Result<String, Box<Problem>> {
        let files = self.values_files();
        let first = self.render_with(&files)?;
        let second = self.render_with(&files)?;
        if let Some(template) = first_difference(&first, &second) {
            return Err(self.problem(
                format!("{template} is different each time that it is rendered, so each deploy would change it"),
                "set the values that it makes at random, or have it use a Secret of your own, as with `existingSecret`",
            ));
        }
        Ok(first)
    }

    /// Renders it with each reference spelled otherwise. Nothing but that spelling may differ from `rendered`.
    pub fn check_references_are_intact(&self, rendered: &str) -> Result<(), Box<Problem>> {
        let mut files = self.values_files();
        let copies = files.iter().map(|file| self.marked_copy(file)).collect::<Result<Vec<_>, _>>()?;
        if copies.iter().all(Option::is_none) {
            return Ok(());
        }
        for (file, copy) in files.iter_mut().zip(&copies) {
            if let Some(copy) = copy {
                *file = copy.path();
            }
        }
        match references::altered_in(rendered, &self.render_with(&files)?) {
            None => Ok(()),
            Some(template) => Err(self.problem(
                format!(
                    "{template} encodes or changes a value that is a reference, \
                     so it would be deployed with the reference's own text"
                ),
                "put the value in a Secret of your own, under `stringData`, \
                 and have the chart use that, as with `existingSecret`",
            )),
        }
    }

    /// The inline values come last, so that they win.
    fn values_files(&self) -> Vec<&Path> {
        self.chart.values_files.iter().map(Path::new).chain([self.inline_values.path()]).collect()
    }

    /// A copy of a file of values with its references spelled otherwise, if it has any.
    fn marked_copy(&self, file: &Path) -> Result<Option<NamedTempFile>, Box<Problem>> {
        let values = shipway_stackfile::read_text(&self.folder.join(file), MAX_BYTES).unwrap_or_default();
        let marked = references::marked(&values);
        if marked == values {
            return Ok(None);
        }
        write_values(&marked, self.chart).map(Some)
    }

    fn render_with(&self, values_files: &[&Path]) -> Result<String, Box<Problem>> {
        let chart = self.chart;
        let mut helm = Command::new("helm");
        helm.args(["template", "--include-crds", "--skip-tests"]).current_dir(self.folder);
        for (flag, value) in [("repo", &chart.repo), ("version", &chart.version), ("kube-version", &chart.kube_version)]
        {
            if let Some(value) = value {
                helm.arg(format!("--{flag}={value}"));
            }
        }
        helm.arg(format!("--namespace={}", self.namespace));
        for version in &chart.api_versions {
            helm.arg(format!("--api-versions={}", csv_quoted(version)));
        }
        for file in values_files {
            helm.arg(format!("--values={}", csv_quoted(&file.to_string_lossy())));
        }
        helm.args(["--", self.name, &chart.chart.value]);

        let output = tools::output_of(&mut helm, chart.chart.span)?;
        // Helm reports a pull from a registry on the same stream, before the first document.
        Ok(output.find("---\n").map(|start| output[start..].to_owned()).unwrap_or_default())
    }

    fn problem(&self, message: String, hint: &str) -> Box<Problem> {
        Box::new(Problem::new(self.chart.chart.span, message).hint(hint))
    }
}

/// Helm reads the value of a flag that may be repeated as a line of CSV, so a comma would start a second item.
fn csv_quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

fn write_values(values: &str, chart: &Chart) -> Result<NamedTempFile, Box<Problem>> {
    let failed = |error| Box::new(Problem::new(chart.chart.span, format!("cannot write the chart's values: {error}")));
    let file = NamedTempFile::new().map_err(failed)?;
    std::fs::write(&file, values).map_err(failed)?;
    Ok(file)
}

/// The first template in which two renderings differ.
fn first_difference<'t>(one: &'t str, other: &str) -> Option<&'t str> {
    if one == other {
        return None;
    }
    let common_lines = one.lines().zip(other.lines()).take_while(|(one, other)| one == other);
    let template = common_lines.filter_map(|(line, _)| line.strip_prefix("# Source: ")).last();
    Some(template.unwrap_or("the chart"))
}

/// References pass through Helm as text, for `substitute` to fill in.
fn values_as_json(data: &Data, entry: &Manifests) -> Result<Json, Box<Problem>> {
    match data {
        Data::Null(_) => Ok(Json::Null),
        Data::Scalar { text, bare } => match text.as_text() {
            None if !entry.substitute => {
                let problem = Problem::new(text.span, "this value is not known when the chart is rendered");
                Err(Box::new(problem.hint("add substitute: true to the entry")))
            }
            None => Ok(text.to_string().into()),
            // It stays escaped, or `substitute` would take it for a reference.
            Some(plain) if entry.substitute && plain.contains("${") => Ok(text.to_string().into()),
            Some(plain) if *bare => Ok(Data::typed(plain).unwrap_or_else(|| plain.into())),
            Some(plain) => Ok(plain.into()),
        },
        Data::List(items, _) => items.iter().map(|item| values_as_json(item, entry)).collect(),
        Data::Map(fields, _) => {
            fields.iter().map(|(key, value)| Ok((key.value.clone(), values_as_json(value, entry)?))).collect()
        }
    }
}
