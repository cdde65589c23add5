//! An image with one program that does nothing, made here so that Shipway itself needs nothing pulled.

use std::collections::HashMap;

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions};
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use shipway_exec::Result;

use crate::archive::Archive;
use crate::engine::{DockerResult, Engine};
use crate::names::role;

/// A static Linux executable that sleeps for ever, or `None` for a processor that it is not written for.
fn program(architecture: &str) -> Option<Vec<u8>> {
    let (machine, code): (u16, Vec<u8>) = match architecture {
        // again: mov eax, 34 (pause); syscall; jmp again
        "x86_64" | "amd64" => (62, vec![0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7]),
        // again: mov x0..x3, 0; mov x8, 73 (ppoll); svc 0; b again
        "aarch64" | "arm64" => {
            let words = [0xd280_0000_u32, 0xd280_0001, 0xd280_0002, 0xd280_0003, 0xd280_0928, 0xd400_0001, 0x17ff_fffa];
            (183, words.into_iter().flat_map(u32::to_le_bytes).collect())
        }
        _ => return None,
    };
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
    Some(elf)
}

impl Engine {
    pub fn pause_image_name(&self) -> String {
        self.names.image("pause", "1")
    }

    /// Whether a container of the pause image can be started, and not only created.
    pub fn can_pause(&self) -> bool {
        program(self.info.architecture.as_deref().unwrap_or_default()).is_some()
    }

    async fn import_pause_image(&self) -> Result<String> {
        let name = self.pause_image_name();
        if self.local_image(&name).await?.is_none() {
            let program = program(self.info.architecture.as_deref().unwrap_or_default()).unwrap_or_default();
            let tar = shipway_exec::ResultExt::cannot(
                Archive::default().file("pause", 0o555, program).to_tar(),
                "pack an image",
            )?;
            let changes =
                self.names.owner_labels().into_iter().map(|(key, value)| format!("LABEL {key}={value}")).collect();
            let options = CreateImageOptions {
                from_src: Some("-".into()),
                repo: Some(name.clone()),
                changes,
                ..Default::default()
            };
            let imported = self.docker.create_image(Some(options), Some(bollard::body_full(tar.into())), None);
            imported.try_collect::<Vec<_>>().await.cannot("import Shipway's own image")?;
        }
        Ok(name)
    }

    /// A container that does nothing, with no network and no privileges.
    pub async fn idle_container(
        &self,
        labels: HashMap<String, String>,
        mounts: Vec<Mount>,
    ) -> Result<ContainerCreateBody> {
        let host = HostConfig {
            network_mode: Some("none".into()),
            cap_drop: Some(vec!["ALL".into()]),
            mounts: Some(mounts),
            ..Default::default()
        };
        Ok(ContainerCreateBody {
            image: Some(self.pause_image.get_or_try_init(|| self.import_pause_image()).await?.clone()),
            cmd: Some(vec!["/pause".into()]),
            stop_signal: Some("SIGKILL".into()),
            labels: Some(labels),
            host_config: Some(host),
            ..Default::default()
        })
    }

    /// The engine makes a missing volume when it is mounted. With these labels, even that one is the deployment's.
    pub fn volume_mount(&self, volume: &str, role: &str, target: &str, read_only: bool) -> Mount {
        Mount {
            typ: Some(MountType::VOLUME),
            source: Some(volume.to_owned()),
            target: Some(target.to_owned()),
            read_only: Some(read_only),
            volume_options: Some(MountVolumeOptions {
                no_copy: Some(true),
                labels: Some(self.names.labels(role)),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    /// Gives `work` the ID of a container that has `mount`, and is never started.
    pub async fn with_scratch<T>(&self, mount: Mount, work: impl AsyncFnOnce(&str) -> Result<T>) -> Result<T> {
        let name = format!("{}_{}", self.names.own(role::SCRATCH), shipway_ops::random_hex(4)?);
        let body = self.idle_container(self.names.labels(role::SCRATCH), vec![mount]).await?;
        let id = self.create(&name, body).await.cannot("create a container to reach a volume")?;
        let result = work(&id).await;
        self.remove(&id).await.and(result)
    }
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
