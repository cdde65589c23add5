//! The controller's image: the binary, the libraries and certificates that it needs, and `helm` if that is on the PATH.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::{command, printed, run};

const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub fn push(binary: &Path, name: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let place = |from: &Path, to: &str| {
        let to = folder.path().join("root").join(to.trim_start_matches('/'));
        fs::create_dir_all(to.with_file_name(""))
            .and_then(|()| fs::copy(from, to))
            .with_context(|| format!("cannot copy {}", from.display()))
    };
    place(Path::new(CERTIFICATES), CERTIFICATES)?;
    let helm = printed(&mut command("which helm")).ok().map(|path| PathBuf::from(path.trim()));
    for (program, to) in [(binary.to_owned(), "/bin/shipway")].into_iter().chain(helm.map(|helm| (helm, "/bin/helm"))) {
        place(&program, to)?;
        // A static program has no libraries, and ldd fails on it.
        for library in printed(command("ldd").arg(&program))
            .unwrap_or_default()
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
        {
            place(Path::new(library), library)?;
        }
    }
    fs::write(
        folder.path().join("Dockerfile"),
        "FROM scratch\nCOPY root /\nENV PATH=/bin\nUSER 65532\nENTRYPOINT [\"shipway\"]\n",
    )?;
    run(command("docker build --quiet --tag").arg(name).arg(folder.path()))?;
    run(command("docker push --quiet").arg(name))
}
