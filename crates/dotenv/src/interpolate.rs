//! `$NAME`, `${NAME}`, `$$`, and `${NAME-x}` with `-`, `+` or `?`, each also after a colon.

use crate::Lookup;

const DEEPEST: usize = 64;
pub(crate) const LONGEST: usize = 16 << 20;

fn name_at(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &text[..end] }
}

/// Where the brace closes that was opened just before `text`.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes()
        .position(|byte| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth == 0
        })
        .or_else(|| text.rfind('}'))
}

/// A variable that is not set is empty text. The error holds no variable's value.
pub fn interpolate(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    expand(text, lookup, 0)
}

fn expand(mut rest: &str, lookup: Lookup<'_>, depth: usize) -> Result<String, String> {
    let (mut out, invalid) = (String::new(), || "this is no valid interpolation; write $$ for a $".to_owned());
    while let Some((before, after)) = rest.split_once('$') {
        if depth > DEEPEST || out.len() > LONGEST {
            return Err(format!("interpolation nests at most {DEEPEST} deep, and gives at most {} MiB", LONGEST >> 20));
        }
        out += before;
        let Some(braced) = after.strip_prefix('{') else {
            let name = name_at(after);
            out += &if name.is_empty() { "$".into() } else { lookup(name).unwrap_or_default() };
            rest = if name.is_empty() { after.strip_prefix('$').unwrap_or(after) } else { &after[name.len()..] };
            continue;
        };
        let (end, name) = (closing(braced).ok_or_else(invalid)?, name_at(braced));
        let (tail, value) = (&braced[name.len()..end], lookup(name));
        let (counts_empty, operation) = tail.strip_prefix(':').map_or((true, tail), |operation| (false, operation));
        let set = value.clone().filter(|value| counts_empty || !value.is_empty());
        let mut argument = || expand(&operation[1..], lookup, depth + 1);
        out += &match (operation.bytes().next(), set) {
            _ if name.is_empty() => return Err(invalid()),
            (None, _) if tail.is_empty() => value.unwrap_or_default(),
            (Some(b'-' | b'?'), Some(value)) => value,
            (Some(b'-'), None) | (Some(b'+'), Some(_)) => argument()?,
            (Some(b'+'), None) => String::new(),
            (Some(b'?'), None) => {
                return Err(format!("the variable {name} is required: {}", &operation[1..])
                    .trim_end_matches(": ")
                    .to_owned());
            }
            _ => return Err(invalid()),
        };
        rest = &braced[end + 1..];
    }
    Ok(out + rest)
}
