//! The items of `PBF.LOAD ... LINES`.

use wide::{CmpEq, u8x32};

const BLOCK: usize = u32::BITS as usize;

/// The lines of a blob, which end at LF or CRLF, but for the empty ones.
pub fn lines(blob: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    Lines { blob, start: 0, block: 0, ends: line_feeds(blob) }
}

/// Ids are short, so this finds the line ends of a whole block at once. A search for each would
/// take longer than its hash.
#[derive(Clone)]
struct Lines<'a> {
    blob: &'a [u8],
    /// Where the next line starts.
    start: usize,
    /// Where the current block starts, and a bit for each of its LFs that is yet to end a line.
    block: usize,
    ends: u32,
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            while self.ends == 0 {
                let Some(rest) = self.blob.get(self.block + BLOCK..) else {
                    let last = &self.blob[std::mem::replace(&mut self.start, self.blob.len())..];
                    return Some(last).filter(|line| !line.is_empty());
                };
                (self.block, self.ends) = (self.block + BLOCK, line_feeds(rest));
            }
            let end = self.block + self.ends.trailing_zeros() as usize;
            self.ends &= self.ends - 1;
            let line = &self.blob[std::mem::replace(&mut self.start, end + 1)..end];
            match line {
                [.., last] if *last != b'\r' => return Some(line),
                [_, .., _] => return Some(&line[..line.len() - 1]),
                _ => {}
            }
        }
    }
}

/// A bit for each LF in the first block of `bytes`.
#[inline(always)]
fn line_feeds(bytes: &[u8]) -> u32 {
    let block = bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes));
    u8x32::from(block).cmp_eq(u8x32::splat(b'\n')).move_mask() as u32
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}
