//! The rules that depend on which package wrote a value: what it may reach, and what its paths are relative to.

use shipway_schema::package::Packages;
use shipway_schema::{Located, Span};

use super::problems::Checked;

/// Refuses what is written at `span` if a package that is not trusted wrote it. `action` says what it would do.
pub(crate) fn require_trust(packages: &Packages, span: Span, action: &str) -> Checked<()> {
    match packages.author(span) {
        Some(author) if !author.is_trusted => Err(author.distrusted(span, action).into()),
        _ => Ok(()),
    }
}

/// A path as the stack's folder knows it. One that a package wrote is relative to that package's folder.
pub(crate) fn locate(packages: &Packages, path: &Located<String>) -> Checked<Located<String>> {
    let Some(author) = packages.author(path.span) else { return Ok(path.clone()) };
    let may_leave_the_package = path.starts_with('/') || path.split('/').any(|step| step == "..");
    if may_leave_the_package {
        require_trust(packages, path.span, "read a file outside itself")?;
    }
    let value = author.folder.join(&path.value).to_string_lossy().into_owned();
    Ok(Located { value, span: path.span })
}
