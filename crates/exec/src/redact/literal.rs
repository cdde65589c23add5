//! Finds texts that are printed as they are.
//!
//! An automaton over the forms of one large secret takes hundreds of megabytes, and has to be built anew for each secret
//! that a run learns. A sorted set takes about their own size, and a long text is kept only as hashes of its pieces.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, Range};

/// Anything shorter would mask parts of ordinary words, and so give itself away.
pub(super) const SHORTEST: usize = 4;

/// Up to this length only the whole is masked, since a part of a URL, say, is no secret.
const LONGEST_WHOLE: usize = 1024;
const PIECE: usize = 64;

#[derive(Default)]
pub(super) struct Index {
    whole: BTreeSet<Box<[u8]>>,
    pieces: HashSet<u64>,
    hasher: RandomState,
    /// One bit for each hash of the first bytes, so that most places of a text need no search.
    starts: Vec<u64>,
}

/// The word and the bit of [`Index::starts`] for a text that has at least [`SHORTEST`] bytes.
fn start_bit(text: &[u8]) -> (usize, u64) {
    let start = text[..SHORTEST].iter().fold(0, |start: u32, byte| start << 8 | u32::from(*byte));
    let hash = start.wrapping_mul(0x9e37_79b1) >> 12;
    (hash as usize / 64, 1 << (hash % 64))
}

impl Index {
    pub fn add(&mut self, text: &str) {
        let text = text.as_bytes();
        if text.len() > LONGEST_WHOLE {
            for piece in text.chunks_exact(PIECE).chain([&text[text.len() - PIECE..]]) {
                self.note_start(piece);
                self.pieces.insert(self.hasher.hash_one(piece));
            }
        } else if text.len() >= SHORTEST {
            self.note_start(text);
            self.whole.insert(text.into());
        }
    }

    fn note_start(&mut self, text: &[u8]) {
        self.starts.resize((1 << 20) / 64, 0);
        let (word, bit) = start_bit(text);
        self.starts[word] |= bit;
    }

    pub fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        for at in 0..(text.len() + 1).saturating_sub(SHORTEST) {
            let rest = &text[at..];
            let (word, bit) = start_bit(rest);
            if self.starts.get(word).is_none_or(|word| word & bit == 0) {
                continue;
            }
            let is_piece = |piece: &[u8]| !self.pieces.is_empty() && self.pieces.contains(&self.hasher.hash_one(piece));
            let piece = rest.get(..PIECE).filter(|piece| is_piece(piece)).map(<[u8]>::len);
            let Some(length) = self.longest_start_of(rest).max(piece) else { continue };
            match found.last_mut() {
                Some(last) if last.contains(&at) => last.end = last.end.max(at + length),
                _ => found.push(at..at + length),
            }
        }
    }

    /// The length of the longest whole text that `text` starts with.
    fn longest_start_of(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= SHORTEST {
            let before = self.whole.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(before) {
                return Some(before.len());
            }
            // Any other that `text` starts with sorts before this one, so it is within what the two share.
            text = &text[..text.iter().zip(before).take_while(|(one, other)| one == other).count()];
        }
        None
    }
}
