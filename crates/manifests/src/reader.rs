//! Reads an entry of `manifests` from its source.

use std::collections::BTreeMap;
use std::path::Path;

use shipway_schema::manifest::{Chart, ManifestSource, Manifests, Object};
use shipway_schema::{Located, Name, OpId, Problem, Secret, Sources};

use crate::documents::Documents;
use crate::helm::Release;
use crate::{files, hooks, tools};

/// Reads the entries of one stack.
pub struct Reader<'a> {
    pub folder: &'a Path,
    pub sources: &'a mut Sources,
    pub problems: &'a mut Vec<Problem>,
    /// The text of Secrets' data is set aside here.
    pub secrets: &'a mut BTreeMap<String, Option<Secret>>,
}

impl Reader<'_> {
    /// `namespace` is the one that a chart is told by default.
    pub fn read(&mut self, id: &OpId, name: &Name, entry: &Manifests, namespace: &str) -> Vec<Object> {
        let objects = match &entry.source {
            ManifestSource::Path(path) => self.read_files(id, entry, path),
            ManifestSource::Kustomize(path) => self.read_kustomization(id, entry, path),
            ManifestSource::Helm(chart) => self.read_chart(id, name, entry, chart, namespace),
        };
        objects.unwrap_or_else(|problem| {
            self.problems.push(*problem);
            Vec::new()
        })
    }

    /// The objects in `text`, which errors call `file`.
    pub fn objects(&mut self, id: &OpId, entry: &Manifests, file: &str, text: &str) -> Vec<Object> {
        Documents::new(id, entry, file, text).read(self.sources, self.secrets, self.problems)
    }

    fn read_files(
        &mut self,
        id: &OpId,
        entry: &Manifests,
        path: &Located<String>,
    ) -> Result<Vec<Object>, Box<Problem>> {
        let mut objects = Vec::new();
        for file in files::read_all(self.folder, path) {
            let file = file?;
            objects.extend(self.objects(id, entry, &file.name, &file.text));
        }
        Ok(objects)
    }

    fn read_kustomization(
        &mut self,
        id: &OpId,
        entry: &Manifests,
        path: &Located<String>,
    ) -> Result<Vec<Object>, Box<Problem>> {
        let text = tools::kustomize(self.folder, path)?;
        Ok(self.objects(id, entry, &format!("kustomize {}", path.value), &text))
    }

    fn read_chart(
        &mut self,
        id: &OpId,
        name: &Name,
        entry: &Manifests,
        chart: &Chart,
        namespace: &str,
    ) -> Result<Vec<Object>, Box<Problem>> {
        let release = Release::new(self.folder, name, entry, chart, namespace)?;
        let text = release.render()?;

        let earlier_problems = self.problems.len();
        let objects = self.objects(id, entry, &format!("helm {}", chart.chart.value), &text);
        let is_valid = self.problems.len() == earlier_problems;
        if entry.substitute && is_valid {
            release.check_references_are_intact(&text)?;
        }
        Ok(hooks::schedule(objects, chart, self.problems))
    }
}
