//! A `.env` file.

use std::collections::HashMap;

use crate::{Lookup, interpolate};

use crate::interpolate::LONGEST;

/// Gives its variables in order, or a mistake with its line. What `outer` has wins over the file's earlier lines.
pub fn parse(text: &str, outer: Lookup<'_>) -> Result<Vec<(String, String)>, (usize, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut found, mut known) = (text.trim_start(), Vec::new(), HashMap::<String, String>::new());
    let mut bytes = 0;
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let wrong = |why: &str| (text[..start].matches('\n').count() + 1, why.to_owned());
        let line = rest.split('\n').next().unwrap_or_default();
        let (key, written) = line
            .find(['=', ':'])
            .map_or((line, None), |at| (&line[..at], Some(rest[at + 1..].trim_start_matches([' ', '\t']))));
        let key = key.strip_prefix("export").filter(|name| name.starts_with([' ', '\t'])).unwrap_or(key).trim();
        let mut lookup = |name: &str| outer(name).or_else(|| known.get(name).cloned());
        let (value, after) = match written {
            _ if line.starts_with('#') => (None, &rest[line.len()..]),
            _ if key.is_empty() || !key.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) => {
                return Err(wrong("this is no variable's name; write NAME=value"));
            }
            None => (lookup(key), &rest[line.len()..]),
            Some(written) => {
                let (raw, quote, after) = value_at(written).ok_or_else(|| wrong("this quote is never closed"))?;
                (
                    Some(if quote == Some('\'') {
                        raw
                    } else {
                        interpolate(&raw, &mut lookup).map_err(|why| wrong(&why))?
                    }),
                    after,
                )
            }
        };
        if let Some(value) = value {
            bytes += value.len();
            if bytes > LONGEST {
                return Err(wrong(&format!("the values come to more than {} MiB", LONGEST >> 20)));
            }
            known.insert(key.to_owned(), value.clone());
            found.push((key.to_owned(), value));
        }
        rest = after.trim_start();
    }
    Ok(found)
}

/// A value before interpolation, its quote, and what follows it.
fn value_at(text: &str) -> Option<(String, Option<char>, &str)> {
    let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) else {
        let (line, after) = text.split_once('\n').unwrap_or((text, ""));
        return Some((line.split(" #").next().unwrap_or_default().trim_end().to_owned(), None, after));
    };
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, Some(quote), chars.as_str())),
            '\\' => match (chars.next()?, quote) {
                (c, _) if c == quote => value.push(c),
                ('n', '"') => value.push('\n'),
                ('r', '"') => value.push('\r'),
                ('t', '"') => value.push('\t'),
                ('\\', '"') => value.push('\\'),
                ('$', '"') => value.push_str("$$"),
                (c, _) => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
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
