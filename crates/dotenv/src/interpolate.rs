//! `$NAME`, `${NAME}`, `$$`, and `${NAME-x}` with `-`, `+` or `?`, each also after a colon.

const MAX_DEPTH: usize = 64;
pub(crate) const MAX_BYTES: usize = 16 << 20;

const INVALID: &str = "this is no valid interpolation; write $$ for a $";

/// Gives a variable's value, if it is set.
pub type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

/// A variable that is not set is empty text. The error holds no variable's value.
pub fn interpolate(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    expand(text, lookup, 0)
}

fn expand(text: &str, lookup: Lookup<'_>, depth: usize) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        if depth > MAX_DEPTH || expanded.len() > MAX_BYTES {
            return Err(format!(
                "interpolation nests at most {MAX_DEPTH} deep, and gives at most {} MiB",
                MAX_BYTES >> 20
            ));
        }
        expanded += before;
        if let Some(braced) = after.strip_prefix('{') {
            let end = closing_brace(braced).ok_or(INVALID)?;
            expanded += &expand_braced(&braced[..end], lookup, depth)?;
            rest = &braced[end + 1..];
        } else if let Some(name) = leading_name(after) {
            expanded += &lookup(name).unwrap_or_default();
            rest = &after[name.len()..];
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok(expanded + rest)
}

/// `inside` is what stands between `${` and `}`.
fn expand_braced(inside: &str, lookup: Lookup<'_>, depth: usize) -> Result<String, String> {
    let name = leading_name(inside).ok_or(INVALID)?;
    let mut value = lookup(name);
    let mut modifier = &inside[name.len()..];
    if modifier.is_empty() {
        return Ok(value.unwrap_or_default());
    }
    // After a colon, a variable that is empty counts as not set.
    if let Some(after_colon) = modifier.strip_prefix(':') {
        modifier = after_colon;
        value = value.filter(|value| !value.is_empty());
    }
    let (operator, argument) = modifier.split_at_checked(1).ok_or(INVALID)?;
    match (operator, value) {
        ("-" | "?", Some(value)) => Ok(value),
        ("-", None) | ("+", Some(_)) => expand(argument, lookup, depth + 1),
        ("+", None) => Ok(String::new()),
        ("?", None) => Err(format!("the variable {name} is required: {argument}").trim_end_matches(": ").to_owned()),
        _ => Err(INVALID.into()),
    }
}

fn leading_name(text: &str) -> Option<&str> {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return None;
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    Some(&text[..end])
}

/// Where the brace closes that was opened just before `text`. If the braces do not balance, the last one counts.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open += 1,
            b'}' if open == 1 => return Some(index),
            b'}' => open -= 1,
            _ => {}
        }
    }
    text.rfind('}')
}
