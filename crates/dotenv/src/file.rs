//! A `.env` file.

use std::collections::HashMap;

use crate::interpolate::{Lookup, MAX_BYTES, interpolate};

/// Gives its variables in order, or a mistake with its line. What `outer` has wins over the file's earlier lines.
pub fn parse(text: &str, outer: Lookup<'_>) -> Result<Vec<(String, String)>, (usize, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = Vec::new();
    let mut earlier = HashMap::<&str, String>::new();
    let mut total_bytes = 0;
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let at_this_line = |why: String| (text[..start].matches('\n').count() + 1, why);
        let mut lookup = |name: &str| outer(name).or_else(|| earlier.get(name).cloned());

        if let Some((name, value)) = take_variable(&mut rest, &mut lookup).map_err(at_this_line)? {
            total_bytes += value.len();
            if total_bytes > MAX_BYTES {
                return Err(at_this_line(format!("the values come to more than {} MiB", MAX_BYTES >> 20)));
            }
            earlier.insert(name, value.clone());
            variables.push((name.to_owned(), value));
        }
        rest = rest.trim_start();
    }
    Ok(variables)
}

/// Takes one statement off the start of `rest`. A comment gives no variable, nor does a lone name that is not set.
fn take_variable<'a>(rest: &mut &'a str, lookup: Lookup<'_>) -> Result<Option<(&'a str, String)>, String> {
    let line = rest.split('\n').next().unwrap_or_default();
    if line.starts_with('#') {
        *rest = &rest[line.len()..];
        return Ok(None);
    }
    let Some(separator) = line.find(['=', ':']) else {
        let name = variable_name(line)?;
        *rest = &rest[line.len()..];
        return Ok(lookup(name).map(|value| (name, value)));
    };
    let name = variable_name(&line[..separator])?;
    *rest = rest[separator + 1..].trim_start_matches([' ', '\t']);
    let value = match rest.chars().next() {
        Some('\'') => take_quoted(rest, '\'')?,
        Some('"') => interpolate(&take_quoted(rest, '"')?, lookup)?,
        _ => interpolate(take_unquoted(rest), lookup)?,
    };
    Ok(Some((name, value)))
}

fn variable_name(written: &str) -> Result<&str, String> {
    let name = match written.strip_prefix("export") {
        Some(exported) if exported.starts_with([' ', '\t']) => exported.trim(),
        _ => written.trim(),
    };
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) {
        return Err("this is no variable's name; write NAME=value".into());
    }
    Ok(name)
}

/// Takes the rest of the line, and gives it without its comment.
fn take_unquoted<'a>(rest: &mut &'a str) -> &'a str {
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    *rest = after;
    line.split(" #").next().unwrap_or_default().trim_end()
}

/// Takes a value that starts with `quote` and may span lines, and gives it with its escapes read.
fn take_quoted(rest: &mut &str, quote: char) -> Result<String, String> {
    let mut value = String::new();
    let mut chars = rest[1..].chars();
    while let Some(c) = chars.next() {
        if c == quote {
            *rest = chars.as_str();
            return Ok(value);
        }
        if c != '\\' {
            value.push(c);
            continue;
        }
        let Some(escaped) = chars.next() else { break };
        match (quote, escaped) {
            _ if escaped == quote => value.push(quote),
            ('"', 'n') => value.push('\n'),
            ('"', 'r') => value.push('\r'),
            ('"', 't') => value.push('\t'),
            ('"', '\\') => value.push('\\'),
            // Interpolation comes next, and makes one `$` of these.
            ('"', '$') => value.push_str("$$"),
            _ => value.extend(['\\', escaped]),
        }
    }
    Err("this quote is never closed".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_and_a_bom_change_nothing() {
        let text = "A=1\n# c\nB=\"two\nlines\"\n";
        for saved in [text.to_owned(), text.replace('\n', "\r"), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(
                parse(&saved, &mut |_| None),
                Ok(vec![("A".into(), "1".into()), ("B".into(), "two\nlines".into())])
            );
        }
    }

    #[test]
    fn values_that_double_are_refused() {
        let text = format!("A=xxxxxxxx\n{}{}", "A=$A$A\n".repeat(19), "B=$A\n".repeat(1000));
        assert!(parse(&text, &mut |_| None).is_err_and(|(_, why)| why.contains("16 MiB")));
    }

    #[test]
    fn mistake_has_its_line_and_not_its_text() {
        assert_eq!(parse("A=1\nB=\"hunter2\n", &mut |_| None), Err((2, "this quote is never closed".into())));
    }
}
