//! Finds secrets in base64: alone or inside longer text, in either alphabet, and wrapped into lines of any usual width.

use std::collections::HashSet;
use std::ops::Range;

use data_encoding::{BASE64, BASE64_NOPAD};

use super::literal::{self, SHORTEST};

/// So many digits stand for six bytes, which other text does not have by chance.
const BLOCK: usize = 8;
/// Of a longer encoding only every fourth block is kept. A line of 40 digits still has one.
const LONGEST_DENSE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Index {
    blocks: HashSet<[u8; BLOCK]>,
    /// The first and the last digits, too few to be sure of a block, that a line break can leave by themselves.
    heads: HashSet<Box<[u8]>>,
    tails: HashSet<Box<[u8]>>,
}

fn is_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

fn standard(byte: &u8) -> u8 {
    match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    }
}

impl Index {
    /// What is too short for a block goes to `literals`.
    pub fn add(&mut self, secret: &str, literals: &mut literal::Index) {
        // Inside longer text it may start at any of three offsets. These are the digits that depend on it alone.
        for offset in 0..3 {
            let all = BASE64_NOPAD.encode(&[&[0; 2][..offset], secret.as_bytes()].concat());
            let digits = &all[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6];
            if digits.len() < 2 * BLOCK {
                literals.add(digits);
                literals.add(&digits.replace('+', "-").replace('/', "_"));
            }
            self.add_digits(digits.as_bytes());
        }
        // As `printf` and `echo` give it to `base64`, whose last line may have nothing but the end.
        for end in ["", "\n"] {
            let whole = BASE64.encode(format!("{secret}{end}").as_bytes());
            if whole.len() < 3 * BLOCK {
                literals.add(whole.trim_end_matches('='));
            }
            self.add_tails(whole.as_bytes());
        }
    }

    fn add_digits(&mut self, digits: &[u8]) {
        let (blocks, _) = digits.as_chunks::<BLOCK>();
        let stride = if digits.len() > LONGEST_DENSE { 4 } else { 1 };
        self.blocks.extend(blocks.iter().step_by(stride).chain(digits.last_chunk()));
        self.heads.extend((SHORTEST..BLOCK).filter_map(|length| digits.get(..length)).map(Box::from));
        self.add_tails(digits);
    }

    fn add_tails(&mut self, digits: &[u8]) {
        let starts = (SHORTEST..=BLOCK + SHORTEST).filter_map(|length| digits.len().checked_sub(length));
        self.tails.extend(starts.map(|start| Box::from(&digits[start..])));
    }

    /// A run of digits that has any part of a secret is masked whole.
    pub fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        let mut line_start = 0;
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            let first = line.len() - line.trim_ascii_start().len();
            let last = line.trim_ascii_end().len();
            let mut start = 0;
            for run in line.split(|byte| !is_digit(byte)) {
                let end = start + run.len();
                let padded = end + line[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
                if padded - start >= SHORTEST {
                    let digits: Vec<_> = line[start..padded].iter().map(standard).collect();
                    if self.has_block(&digits)
                        || start == first && self.starts_with_tail(&digits)
                        || end == last && self.ends_with_head(&digits)
                    {
                        found.push(line_start + start..line_start + padded);
                    }
                }
                start = end + 1;
            }
            line_start += line.len();
        }
    }

    fn has_block(&self, digits: &[u8]) -> bool {
        digits.array_windows::<BLOCK>().any(|block| self.blocks.contains(block))
    }

    fn starts_with_tail(&self, digits: &[u8]) -> bool {
        (SHORTEST..=BLOCK + SHORTEST).filter_map(|length| digits.get(..length)).any(|start| self.tails.contains(start))
    }

    fn ends_with_head(&self, digits: &[u8]) -> bool {
        let starts = (SHORTEST..BLOCK).filter_map(|length| digits.len().checked_sub(length));
        starts.into_iter().any(|start| self.heads.contains(&digits[start..]))
    }
}
