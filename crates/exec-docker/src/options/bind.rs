//! One entry of a `docker:` block's `volumes`.

use std::path::{Path, PathBuf};

use bollard::models::{Mount, MountBindOptions, MountType};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(deny_unknown_fields)]
#[schemars(description = "write ./source:/target, with :ro if it is read-only; a named volume goes under `mounts`")]
pub(super) enum Bind {
    Short(#[schemars(pattern("^[./~][^:]*:/[^:]+(:r[ow])?$"))] String),
    Long {
        #[serde(rename = "type")]
        #[schemars(with = "Option<String>", extend("enum" = ["bind", "volume", "tmpfs"]))]
        kind: Option<MountType>,
        #[serde(default)]
        create: bool,
        #[serde(default)]
        source: String,
        #[schemars(pattern("^/"))]
        target: String,
        #[serde(default)]
        read_only: bool,
    },
}

impl Bind {
    /// A relative source is taken from `folder`.
    pub fn to_mount(&self, folder: &Path) -> Mount {
        let mut mount = self.as_written();
        if !matches!(mount.typ, Some(MountType::VOLUME | MountType::TMPFS)) {
            mount.typ = Some(MountType::BIND);
            mount.source = mount.source.map(|source| absolute(&source, folder));
            mount.bind_options = Some(MountBindOptions::default());
        }
        mount
    }

    /// The engine makes a missing source only for a bind that is given as `SOURCE:TARGET:MODE`. This gives that form,
    /// if the source is to be made and can be written so.
    pub fn to_creating_text(&self, folder: &Path) -> Option<String> {
        let Self::Long { create: true, target, read_only, .. } = self else { return None };
        let source = self.to_mount(folder).source.filter(|source| !source.contains(':'))?;
        let mode = if *read_only { "ro" } else { "rw" };
        Some(format!("{source}:{target}:{mode}"))
    }

    fn as_written(&self) -> Mount {
        match self {
            Self::Long { kind, source, target, read_only, .. } => Mount {
                typ: *kind,
                source: Some(source.clone()),
                target: Some(target.clone()),
                read_only: Some(*read_only),
                ..Default::default()
            },
            Self::Short(text) => {
                let mut parts = text.split(':');
                Mount {
                    source: Some(parts.next().unwrap_or_default().to_owned()),
                    target: Some(parts.next().unwrap_or_default().to_owned()),
                    read_only: Some(parts.next() == Some("ro")),
                    ..Default::default()
                }
            }
        }
    }
}

fn absolute(source: &str, folder: &Path) -> String {
    let path = match (Path::new(source).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(source),
    };
    path.components().collect::<PathBuf>().to_string_lossy().into_owned()
}
