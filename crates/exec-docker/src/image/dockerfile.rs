//! Finds the images that a Dockerfile names, so that they can get credentials or come from a mirror.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use parse_dockerfile::{Command, Instruction, UnescapedString, parse_iter};

pub(crate) struct NamedImage {
    /// With its arguments filled in.
    pub name: String,
    /// Where the Dockerfile names it.
    pub bytes: Range<usize>,
}

/// In the order in which they are written. `given` are the build's arguments.
pub(crate) fn named_images(dockerfile: &str, given: &BTreeMap<String, String>) -> Vec<NamedImage> {
    let text = readable(dockerfile);
    let mut scan = Scan::default();
    for instruction in parse_iter(&text).into_iter().flatten().flatten() {
        match instruction {
            // Only the arguments before the first stage can be part of an image's name.
            Instruction::Arg(arg) if !scan.has_stage => scan.declare(&arg.arguments.value, given),
            Instruction::From(from) => {
                scan.add(&from.image);
                scan.has_stage = true;
                scan.stages.extend(from.as_.map(|(_, name)| name.value.to_lowercase()));
            }
            Instruction::Copy(copy) => {
                let sources = copy.options.iter().filter(|flag| flag.name.value == "from");
                for source in sources.filter_map(|flag| flag.value.as_ref()) {
                    scan.add(source);
                }
            }
            _ => {}
        }
    }
    // The parser counts from after a byte order mark.
    let offset = dockerfile.len() - text.len();
    for image in &mut scan.images {
        image.bytes = image.bytes.start + offset..image.bytes.end + offset;
    }
    scan.images
}

#[derive(Default)]
struct Scan {
    arguments: BTreeMap<String, String>,
    has_stage: bool,
    /// The names of the stages so far, in lower case.
    stages: HashSet<String>,
    images: Vec<NamedImage>,
}

impl Scan {
    fn declare(&mut self, declarations: &str, given: &BTreeMap<String, String>) {
        for declaration in declarations.split_whitespace() {
            let (name, default) = declaration.split_once('=').unwrap_or((declaration, ""));
            let default = self.expand(default.trim_matches(['"', '\'']));
            self.arguments.insert(name.to_owned(), given.get(name).cloned().unwrap_or(default));
        }
    }

    fn add(&mut self, word: &UnescapedString<'_>) {
        let name = self.expand(&word.value);
        let is_stage = self.stages.contains(&name.to_lowercase()) || name.parse::<usize>().is_ok();
        let is_known = !name.is_empty() && !name.contains('$');
        if is_known && !is_stage && name != "scratch" {
            self.images.push(NamedImage { name, bytes: word.span.clone() });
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

/// The Dockerfile with spaces in the place of what the parser cannot read, so that all else keeps its position.
///
/// BuildKit takes more than the parser does, and the images after such a place still need their credentials.
fn readable(dockerfile: &str) -> String {
    let mut text = dockerfile.trim_start_matches('\u{feff}').to_owned();
    while let Some(bytes) = first_unreadable(&text) {
        let Some(part) = text.get(bytes.clone()).filter(|part| !part.trim().is_empty()) else { break };
        let blank: String = part.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        text.replace_range(bytes, &blank);
    }
    text
}

/// The first line with an error, or the first command with a here-document that the parser has missed. It knows only
/// one that begins a command, and would take the lines of `RUN python <<EOF` for instructions.
fn first_unreadable(text: &str) -> Option<Range<usize>> {
    let line_of = |error: parse_dockerfile::Error| lines_with_bytes(text).nth(error.line().checked_sub(1)?);
    let instructions = match parse_iter(text) {
        Ok(instructions) => instructions,
        Err(error) => return line_of(error),
    };
    for instruction in instructions {
        match instruction {
            Ok(Instruction::Run(run)) if run.here_docs.is_empty() => {
                if let Command::Shell(command) = &run.arguments
                    && let Some(end) = end_of_here_documents(text, command.value, command.span.end)
                {
                    return Some(run.run.span.start..end);
                }
            }
            Ok(_) => {}
            Err(error) => return line_of(error),
        }
    }
    None
}

/// Where the last here-document of `command` ends, if it has any. The command itself ends at `after`.
fn end_of_here_documents(text: &str, command: &str, after: usize) -> Option<usize> {
    let openings = command.split_whitespace().filter_map(|word| word.strip_prefix("<<"));
    let terminators = openings.map(|word| word.trim_matches(['-', '"', '\'']));
    let mut lines = lines_with_bytes(text).filter(|line| line.start >= after);
    let mut end = None;
    for terminator in terminators.filter(|word| word.starts_with(char::is_alphabetic)) {
        end = Some(lines.find(|line| text[line.clone()].trim() == terminator)?.end);
    }
    end
}

fn lines_with_bytes(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split_inclusive('\n').scan(0, |end, line| {
        let start = *end;
        *end += line.len();
        Some(start..*end)
    })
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
