//! Finds the images that a Dockerfile names, so that they can get credentials or come from a mirror.
//!
//! It reads words, and uses no parser: `parse-dockerfile` takes the lines of `RUN python <<EOF` for instructions, and
//! stops at an instruction of another frontend. BuildKit takes both, and the images after them need credentials too.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;

pub(crate) struct NamedImage {
    /// With its arguments filled in.
    pub name: String,
    /// Where the Dockerfile names it.
    pub bytes: Range<usize>,
}

/// In the order in which they are written. `given` are the build's arguments.
pub(crate) fn named_images(dockerfile: &str, given: &BTreeMap<String, String>) -> Vec<NamedImage> {
    let mut scan = Scan { dockerfile, ..Scan::default() };
    for words in instructions(dockerfile) {
        let Some((keyword, words)) = words.split_first() else { continue };
        match keyword.to_uppercase().as_str() {
            // Only the arguments before the first stage can be part of an image's name.
            "ARG" if !scan.has_stage => scan.declare(words, given),
            "FROM" => scan.begin_stage(words),
            "COPY" => {
                for source in words.iter().filter_map(|word| word.strip_prefix("--from=")) {
                    scan.add(source);
                }
            }
            _ => {}
        }
    }
    scan.images
}

#[derive(Default)]
struct Scan<'d> {
    dockerfile: &'d str,
    arguments: BTreeMap<String, String>,
    has_stage: bool,
    /// The names of the stages so far, in lower case.
    stages: HashSet<String>,
    images: Vec<NamedImage>,
}

impl Scan<'_> {
    fn declare(&mut self, declarations: &[&str], given: &BTreeMap<String, String>) {
        for declaration in declarations {
            let (name, default) = declaration.split_once('=').unwrap_or((declaration, ""));
            let default = self.expand(default.trim_matches(['"', '\'']));
            self.arguments.insert(name.to_owned(), given.get(name).cloned().unwrap_or(default));
        }
    }

    fn begin_stage(&mut self, words: &[&str]) {
        if let Some(image) = words.iter().find(|word| !word.starts_with("--")) {
            self.add(image);
        }
        self.has_stage = true;
        let name = words.iter().skip_while(|word| !word.eq_ignore_ascii_case("as")).nth(1);
        self.stages.extend(name.map(|name| name.to_lowercase()));
    }

    /// `word` is a slice of the Dockerfile.
    fn add(&mut self, word: &str) {
        let name = self.expand(word);
        let is_stage = self.stages.contains(&name.to_lowercase()) || name.parse::<usize>().is_ok();
        let is_known = !name.is_empty() && !name.contains('$');
        if is_known && !is_stage && name != "scratch" {
            let start = word.as_ptr().addr() - self.dockerfile.as_ptr().addr();
            self.images.push(NamedImage { name, bytes: start..start + word.len() });
        }
    }

    /// Fills in `$NAME`, `${NAME}` and `${NAME:-default}`. What it cannot fill in keeps its `$`.
    fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let braced = piece.strip_prefix('{').and_then(|piece| piece.split_once('}'));
            let bare_length = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
            let (variable, rest) = braced.unwrap_or(piece.split_at(bare_length));
            expanded += self.value_of(variable).unwrap_or("$");
            expanded += rest;
        }
        expanded
    }

    /// `variable` is `NAME` or `NAME:-default`.
    fn value_of<'a>(&'a self, variable: &'a str) -> Option<&'a str> {
        let value = |name: &str| self.arguments.get(name).map(String::as_str);
        match variable.split_once(":-") {
            Some((name, default)) => Some(value(name).filter(|value| !value.is_empty()).unwrap_or(default)),
            None => value(variable),
        }
    }
}

/// The words of each instruction. Comments and the bodies of here-documents are left out.
fn instructions(dockerfile: &str) -> Vec<Vec<&str>> {
    let mut all = Vec::new();
    let mut words = Vec::new();
    let mut open_documents = VecDeque::new();
    for line in dockerfile.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(terminator) = open_documents.front() {
            if line == *terminator {
                open_documents.pop_front();
            }
        } else if !line.is_empty() && !line.starts_with('#') {
            words.extend(line.trim_end_matches('\\').split_whitespace());
            if !line.ends_with('\\') {
                open_documents = terminators(&words);
                all.push(std::mem::take(&mut words));
            }
        }
    }
    all
}

/// The line that ends each here-document of an instruction.
fn terminators<'d>(words: &[&'d str]) -> VecDeque<&'d str> {
    let openings = words.iter().filter_map(|word| word.strip_prefix("<<"));
    openings
        .map(|word| word.trim_matches(['-', '"', '\'']))
        .filter(|word| word.starts_with(char::is_alphabetic))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each image as it is written, and with `V=2` filled in.
    fn found(dockerfile: &str) -> Vec<String> {
        let images = named_images(dockerfile, &[("V".to_owned(), "2".to_owned())].into());
        images.into_iter().map(|image| format!("{} {}", &dockerfile[image.bytes], image.name)).collect()
    }

    #[test]
    fn images_are_found_and_stages_are_not() {
        let dockerfile = "\u{feff}ARG V=1\r\nARG BASE\r\nfrom --platform=$BUILDPLATFORM \\\r\n  # note\r\n  golang:${V} AS Build\r\n\
            RUN python <<EOF\r\nfrom os import path\r\nEOF\r\nFROM build\r\nFROM ${BASE:-alpine}\r\nFROM scratch\r\n\
            COPY --from=0 a b\r\nCOPY --from=nginx:$V a b\r\nFROM x:$UNKNOWN\r\n";
        assert_eq!(found(dockerfile), ["golang:${V} golang:2", "${BASE:-alpine} alpine", "nginx:$V nginx:2"]);
    }

    #[test]
    fn the_lines_of_a_here_document_are_no_instructions() {
        let openings = ["RUN <<EOF", "RUN cat > a <<'EOF'", "RUN <<-EOF sh", "COPY <<EOF /a", "RUN a <<A <<EOF\nA"];
        for opening in openings {
            let dockerfile = format!("FROM a\n{opening}\nFROM é\nEOF\nFROM b\n");
            assert_eq!(found(&dockerfile), ["a a", "b b"], "{opening}");
            assert_eq!(found(&dockerfile.replace('\n', "\r\n")), ["a a", "b b"], "{opening} with CRLF");
        }
    }

    #[test]
    fn an_instruction_of_another_frontend_hides_no_image() {
        assert_eq!(found("INCLUDE common\nFROM a\nCACHE /x \\\n  /y\nFROM b"), ["a a", "b b"]);
        assert_eq!(found("nothing to build"), [""; 0]);
    }
}
