//! An image with one program that does nothing, made here so that Shipway itself needs nothing pulled.

use std::collections::HashMap;
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, HostConfig, Mount};
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use shipway_exec::Result;
use tokio::sync::OnceCell;

use crate::engine::archive::Archive;
use crate::engine::client::Client;
use crate::engine::result::DockerResult;
use crate::image::local::LocalImages;
use crate::names::Names;

pub(crate) struct PauseImage {
    client: Arc<Client>,
    images: Arc<LocalImages>,
    names: Arc<Names>,
    program: Option<Vec<u8>>,
    imported: OnceCell<()>,
}

impl PauseImage {
    pub fn new(client: Arc<Client>, images: Arc<LocalImages>, names: Arc<Names>, architecture: &str) -> Self {
        Self { client, images, names, program: program(architecture), imported: OnceCell::new() }
    }

    /// Whether a container of it can be started, and not only created.
    pub fn can_run(&self) -> bool {
        self.program.is_some()
    }

    /// A container that does nothing, with no network and no privileges.
    pub async fn idle_container(
        &self,
        labels: HashMap<String, String>,
        mounts: Vec<Mount>,
    ) -> Result<ContainerCreateBody> {
        self.imported.get_or_try_init(|| self.import()).await?;
        let host = HostConfig {
            network_mode: Some("none".into()),
            cap_drop: Some(vec!["ALL".into()]),
            mounts: Some(mounts),
            ..Default::default()
        };
        Ok(ContainerCreateBody {
            image: Some(self.names.pause_image()),
            cmd: Some(vec!["/pause".into()]),
            stop_signal: Some("SIGKILL".into()),
            labels: Some(labels),
            host_config: Some(host),
            ..Default::default()
        })
    }

    async fn import(&self) -> Result<()> {
        let name = self.names.pause_image();
        if self.images.find(&name).await?.is_some() {
            return Ok(());
        }
        let tar = Archive::default().file("pause", 0o555, self.program.clone().unwrap_or_default()).pack("an image")?;
        let changes = self.names.owner_labels().iter().map(|(key, value)| format!("LABEL {key}={value}")).collect();
        let options =
            CreateImageOptions { from_src: Some("-".into()), repo: Some(name), changes, ..Default::default() };
        let events = self.client.direct().create_image(Some(options), Some(bollard::body_full(tar.into())), None);
        events.try_collect::<Vec<_>>().await.cannot("import Shipway's own image").map(drop)
    }
}

/// A static Linux executable that sleeps for ever, or `None` for a processor that it is not written for.
fn program(architecture: &str) -> Option<Vec<u8>> {
    const X86_64: u16 = 62;
    const AARCH64: u16 = 183;
    match architecture {
        // again: mov eax, 34 (pause); syscall; jmp again
        "x86_64" | "amd64" => Some(executable(X86_64, vec![0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7])),
        // again: mov x0..x3, 0; mov x8, 73 (ppoll); svc 0; b again
        "aarch64" | "arm64" => {
            let words = [0xd280_0000_u32, 0xd280_0001, 0xd280_0002, 0xd280_0003, 0xd280_0928, 0xd400_0001, 0x17ff_fffa];
            Some(executable(AARCH64, words.into_iter().flat_map(u32::to_le_bytes).collect()))
        }
        _ => None,
    }
}

/// Puts ELF headers before `code`.
fn executable(machine: u16, code: Vec<u8>) -> Vec<u8> {
    const BASE: u64 = 0x40_0000;
    const HEADERS: u64 = 64 + 56;
    let size = HEADERS + code.len() as u64;
    let mut elf = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // An executable for `machine`, of version 1, with its entry point, and one program header right after this one.
    elf.extend([2, machine, 1, 0].into_iter().flat_map(u16::to_le_bytes));
    elf.extend([BASE + HEADERS, 64, 0].into_iter().flat_map(u64::to_le_bytes));
    elf.extend([0, 0, 64, 56, 1, 0, 0, 0].into_iter().flat_map(u16::to_le_bytes));
    // Load the whole file, readable and executable.
    elf.extend([1, 5].into_iter().flat_map(u32::to_le_bytes));
    elf.extend([0, BASE, BASE, size, size, 0x1_0000].into_iter().flat_map(u64::to_le_bytes));
    elf.extend(code);
    elf
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_starts_right_after_its_headers() {
        for (architecture, code_bytes) in [("x86_64", 9), ("aarch64", 28)] {
            let elf = program(architecture).unwrap();
            assert_eq!(elf.len(), 120 + code_bytes);
            assert_eq!(elf[24..32], 0x40_0078_u64.to_le_bytes());
        }
    }
}
