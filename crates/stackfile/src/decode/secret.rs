//! Where a secret's value comes from.

use shipway_schema::spec::SecretFormat;
use shipway_schema::stack::{SecretEntry, SecretSource};
use shipway_schema::{Located, Problem};
use shipway_yaml::Node;

use super::reader::Reader;

const DEFAULT_BYTES: u32 = 32;

pub(super) fn secret(reader: &mut Reader<'_>, node: &Node) -> Option<SecretEntry> {
    let optional = reader.flag(node, "optional");
    let source = match reader.choice(node, "a secret", &["env", "file", "command", "generate"])? {
        ("env", variable) => SecretSource::Env(reader.text(variable)?),
        ("file", path) => SecretSource::File(reader.text(path)?),
        ("command", words) => SecretSource::Command(command(reader, words)?),
        (_, settings) => generated(reader, settings)?,
    };
    let key = reader.text_at(node, "key");
    if let Some(key) = &key
        && !matches!(source, SecretSource::File(_))
    {
        reader.report(Problem::new(key.span, "`key` goes with `file`").hint("remove it"));
    }
    Some(SecretEntry { key: key.map(|key| key.value), source, optional, span: node.span })
}

fn command(reader: &mut Reader<'_>, node: &Node) -> Option<Located<Vec<String>>> {
    let words = reader.command(node, Reader::string)?;
    // With a word left out, another command would run than the one that is written.
    let is_whole = words.len() == node.items().len();
    is_whole.then_some(Located { value: words, span: node.span })
}

fn generated(reader: &mut Reader<'_>, node: &Node) -> Option<SecretSource> {
    reader.map(node)?;
    let bytes = node.get("bytes").and_then(|bytes| reader.integer(bytes, 1..=4096));
    let format = reader.parsed_at(node, "format", "a format", parse_format);
    Some(SecretSource::Generate {
        bytes: bytes.map_or(DEFAULT_BYTES, |bytes| bytes.value),
        format: format.unwrap_or_default().value,
    })
}

fn parse_format(text: &str) -> Result<SecretFormat, String> {
    match text {
        "hex" => Ok(SecretFormat::Hex),
        "base64" => Ok(SecretFormat::Base64),
        "base32" => Ok(SecretFormat::Base32),
        _ => Err("choose from: hex, base64, base32".into()),
    }
}
