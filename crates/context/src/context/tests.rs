use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::DOCKERFILE;

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [("Dockerfile", "FROM scratch")].iter().chain(files) {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn read(folder: &tempfile::TempDir, withheld: &[String]) -> Result<Context, Error> {
    Context::read(folder.path(), &BuildSource { context: ".".into(), dockerfile: "Dockerfile".into() }, withheld)
}

fn left_by(rules: &str, paths: &[&str]) -> String {
    let files: Vec<_> = paths.iter().map(|path| (*path, "")).chain([(".dockerignore", rules)]).collect();
    let context = read(&folder(&files), &[]).unwrap();
    let left: Vec<_> = context.items.iter().map(|item| item.path.to_str().unwrap()).collect();
    left.into_iter().filter(|path| ![".dockerignore", "Dockerfile"].contains(path)).collect::<Vec<_>>().join(" ")
}

#[test]
fn patterns_are_anchored_at_the_root() {
    assert_eq!(
        left_by("*.log\n/tmp/\n", &["a.log", "src/b.log", "tmp/x", "src/tmp/y"]),
        "src src/b.log src/tmp src/tmp/y"
    );
    assert_eq!(left_by("**/*.log\n**.bak", &["a.log", "src/b.log", "src/c.bak", "src/d"]), "src src/d");
}

#[test]
fn the_last_matching_rule_wins_even_below_an_excluded_folder() {
    assert_eq!(left_by("*\n!src/keep\n", &["a", "src/drop", "src/keep/x"]), "src src/keep src/keep/x");
    assert_eq!(left_by("!a.md\n*.md", &["a.md", "b"]), "b");
    assert_eq!(left_by("docs\n!**/*.md", &["docs/a/b.md", "docs/c/d.txt"]), "docs docs/a docs/a/b.md");
}

#[test]
fn an_ignore_file_from_windows_reads_like_any_other() {
    assert_eq!(left_by("\u{feff}a\r\n# b\r\n\r\n  c  \r\n{d,e}\r\n", &["a", "b", "c", "d", "{d,e}"]), "b d");
}

#[test]
fn a_broken_pattern_is_an_error_with_its_line() {
    let error = read(&folder(&[(".dockerignore", "a\n[b")]), &[]).err().unwrap();
    assert!(matches!(error, Error::Pattern { line: 2, .. }), "{error}");
}

#[test]
fn the_digest_covers_only_what_the_image_can_depend_on() {
    let digest = |files: &[(&str, &str)]| read(&folder(files), &["key".into()]).unwrap().digest().unwrap();
    let base = digest(&[("a", "1"), (".dockerignore", "b")]);
    assert_eq!(base, digest(&[("a", "1"), (".dockerignore", "b"), ("b", "2"), (".git/HEAD", "3"), ("key", "4")]));
    assert_ne!(base, digest(&[("a", "2"), (".dockerignore", "b")]));
    assert_ne!(base, digest(&[("c", "1"), (".dockerignore", "b")]));

    let executable = folder(&[("a", "1"), (".dockerignore", "b")]);
    fs::set_permissions(executable.path().join("a"), fs::Permissions::from_mode(0o700)).unwrap();
    assert_ne!(base, read(&executable, &[]).unwrap().digest().unwrap());
}

#[test]
fn the_archive_leaves_out_secret_files() {
    let folder = folder(&[("a", "1"), ("secrets/key", "2")]);
    let mut bytes = Vec::new();
    read(&folder, &["secrets/key".into()]).unwrap().write_archive("FROM x", &mut bytes).unwrap();
    let mut archive = tar::Archive::new(bytes.as_slice());
    let names: Vec<_> =
        archive.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string()).collect();
    assert_eq!(names, ["Dockerfile", "a", "secrets", DOCKERFILE, ".dockerignore"]);
}
