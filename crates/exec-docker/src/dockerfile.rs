//! Finds the images that a Dockerfile names, so that they can get credentials or come from a mirror.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

/// Each image, with its arguments filled in, and the bytes that name it.
pub(crate) fn images(dockerfile: &str, given: &BTreeMap<String, String>) -> Vec<(Range<usize>, String)> {
    let (mut arguments, mut stages, mut found) = (BTreeMap::new(), HashSet::new(), Vec::new());
    let mut has_stage = false;
    for words in instructions(dockerfile) {
        let upper = words[0].to_uppercase();
        let named = match (upper.as_str(), &words[1..]) {
            ("ARG", declared) if !has_stage => {
                for (name, default) in declared.iter().map(|word| word.split_once('=').unwrap_or((word, ""))) {
                    let default = expand(default.trim_matches(['"', '\'']), &arguments);
                    arguments.insert(name, given.get(name).cloned().unwrap_or(default));
                }
                Vec::new()
            }
            ("FROM", rest) => rest.iter().copied().find(|word| !word.starts_with("--")).into_iter().collect(),
            ("COPY", rest) => rest.iter().filter_map(|word| word.strip_prefix("--from=")).collect(),
            _ => Vec::new(),
        };
        for word in named {
            let image = expand(word, &arguments);
            let is_stage = stages.contains(&image.to_lowercase()) || image.parse::<usize>().is_ok();
            if !is_stage && image != "scratch" && !image.is_empty() && !image.contains('$') {
                let start = word.as_ptr() as usize - dockerfile.as_ptr() as usize;
                found.push((start..start + word.len(), image));
            }
        }
        if upper == "FROM" {
            has_stage = true;
            stages.extend(
                words.iter().skip_while(|word| !word.eq_ignore_ascii_case("as")).nth(1).map(|name| name.to_lowercase()),
            );
        }
    }
    found
}

/// The words of each instruction. Comments and the bodies of here-documents are left out.
fn instructions(dockerfile: &str) -> Vec<Vec<&str>> {
    let (mut all, mut words, mut terminators) = (Vec::new(), Vec::new(), Vec::new());
    for line in dockerfile.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(terminator) = terminators.first() {
            terminators.drain(..usize::from(line == *terminator));
        } else if !line.is_empty() && !line.starts_with('#') {
            words.extend(line.trim_end_matches('\\').split_whitespace());
            if !line.ends_with('\\') {
                let documents = words
                    .iter()
                    .filter_map(|word: &&str| word.strip_prefix("<<"))
                    .map(|word| word.trim_matches(['-', '"', '\'']));
                terminators = documents.filter(|word| word.starts_with(char::is_alphabetic)).collect();
                all.push(std::mem::take(&mut words));
            }
        }
    }
    all.retain(|words| !words.is_empty());
    all
}

/// Fills in `$NAME`, `${NAME}` and `${NAME:-default}`. What it cannot fill in keeps its `$`.
fn expand(text: &str, arguments: &BTreeMap<&str, String>) -> String {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            || piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (inside, rest) = piece.strip_prefix('{').and_then(|piece| piece.split_once('}')).unwrap_or_else(bare);
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = arguments.get(name).map(String::as_str);
        expanded += value.filter(|value| !value.is_empty()).or(default).or(value).unwrap_or("$");
        expanded += rest;
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_found_and_stages_are_not() {
        let dockerfile = "\u{feff}ARG V=1\r\nARG BASE\r\nfrom --platform=$BUILDPLATFORM \\\r\n  # note\r\n  golang:${V} AS Build\r\n\
            RUN python <<EOF\r\nfrom os import path\r\nEOF\r\nFROM build\r\nFROM ${BASE:-alpine}\r\nFROM scratch\r\n\
            COPY --from=0 a b\r\nCOPY --from=nginx:$V a b\r\nFROM x:$UNKNOWN\r\n";
        let found = images(dockerfile, &[("V".to_owned(), "2".to_owned())].into());
        let found: Vec<_> = found.iter().map(|(bytes, image)| (&dockerfile[bytes.clone()], image.as_str())).collect();
        assert_eq!(found, [("golang:${V}", "golang:2"), ("${BASE:-alpine}", "alpine"), ("nginx:$V", "nginx:2")]);
    }
}
