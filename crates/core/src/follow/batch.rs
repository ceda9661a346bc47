//! What the follower sends to one filter. An AOF holds these bytes, so they are part of the stored
//! format. Numbers are little-endian, and `bytes` is a u32 length and that many bytes:
//!
//! ```text
//! batch   version u8 (1), claim u64, step u64, deletions u64, sweep u8, present u8,
//!         [source u64, cause bytes], [position bytes], [ticket u64], each item as bytes
//! ```
//!
//! The three lowest bits of `present` say which of the optional parts are there.

use super::Position;

const VERSION: u8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub claim: u64,
    /// Its number under that claim, from 1. A sweep's batches come in any order, and have 0.
    pub step: u64,
    /// How many of the items have lost their row.
    pub deletions: u64,
    pub sweep: Sweep,
    pub reset: Option<Reset>,
    /// With this batch, the filter has every change up to here.
    pub position: Option<Vec<u8>>,
    /// With this batch, it has every change that was visible when it gave this ticket.
    pub ticket: Option<u64>,
    items: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sweep {
    #[default]
    Unchanged,
    /// The table was emptied, so one is owed.
    Truncated,
    /// The batch's keys are what a sweep found. Those with no TTL are not the cache's, and stay.
    Keys,
    Done,
}

/// The filter has missed changes, so it needs a rebuild and a sweep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reset {
    /// What it follows from now on.
    pub source: u64,
    pub cause: String,
}

impl Reset {
    pub const MAX_CAUSE_BYTES: usize = 500;

    /// The cause may quote a database, and ends up in logs and terminals.
    pub fn new(source: u64, cause: &str) -> Self {
        let mut cause = cause.replace(char::is_control, " ");
        while cause.len() > Self::MAX_CAUSE_BYTES {
            cause.pop();
        }
        Self { source, cause }
    }
}

impl Batch {
    pub fn new(claim: u64, step: u64) -> Self {
        Self { claim, step, ..Self::default() }
    }

    /// What goes with the keys that a sweep found.
    pub fn of_swept_keys(claim: u64) -> Self {
        Self { sweep: Sweep::Keys, ..Self::new(claim, 0) }
    }

    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        put_bytes(&mut self.items, item);
    }

    pub fn items(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = &self.items[..];
        std::iter::from_fn(move || take_bytes(&mut rest))
    }

    pub fn item_bytes(&self) -> usize {
        self.items.len()
    }

    /// Whether it changes what the filter stores. A ticket is local to a node.
    pub fn is_stored(&self) -> bool {
        !self.items.is_empty()
            || !matches!(self.sweep, Sweep::Unchanged | Sweep::Keys)
            || self.reset.is_some()
            || self.position.is_some()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.items.len() + 128);
        out.push(VERSION);
        out.extend([self.claim, self.step, self.deletions].map(u64::to_le_bytes).as_flattened());
        let present = [self.reset.is_some(), self.position.is_some(), self.ticket.is_some()];
        out.push(self.sweep as u8);
        out.push(present.into_iter().rfold(0, |bits, bit| bits << 1 | u8::from(bit)));
        if let Some(Reset { source, cause }) = &self.reset {
            out.extend(source.to_le_bytes());
            put_bytes(&mut out, cause.as_bytes());
        }
        if let Some(position) = &self.position {
            put_bytes(&mut out, position);
        }
        out.extend(self.ticket.iter().flat_map(|ticket| ticket.to_le_bytes()));
        out.extend(&self.items);
        out
    }

    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let [VERSION] = take(rest)? else { return None };
        let mut batch = Self::new(take_u64(rest)?, take_u64(rest)?);
        batch.deletions = take_u64(rest)?;
        let [sweep, present @ 0..8] = take(rest)? else { return None };
        let sweeps = [Sweep::Unchanged, Sweep::Truncated, Sweep::Keys, Sweep::Done];
        batch.sweep = *sweeps.get(usize::from(sweep))?;
        if present & 1 != 0 {
            batch.reset =
                Some(Reset::new(take_u64(rest)?, str::from_utf8(take_bytes(rest)?).ok()?));
        }
        if present & 2 != 0 {
            let fits = |position: &&[u8]| (1..=Position::MAX_BYTES + 8).contains(&position.len());
            batch.position = Some(take_bytes(rest).filter(fits)?.to_vec());
        }
        if present & 4 != 0 {
            batch.ticket = Some(take_u64(rest)?);
        }
        batch.items = rest.to_vec();
        while !rest.is_empty() {
            take_bytes(rest)?;
        }
        let is_in_order = batch.step > 0 || batch == Self::of_swept_keys(batch.claim);
        is_in_order.then_some(batch)
    }
}

#[inline]
fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

#[inline]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_u64(rest: &mut &[u8]) -> Option<u64> {
    take(rest).map(u64::from_le_bytes)
}

#[inline]
fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(rest)?);
    rest.split_off(..length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> Batch {
        let mut batch = Batch::new(7, 2);
        (batch.deletions, batch.sweep, batch.ticket) = (1, Sweep::Done, Some(9));
        (batch.reset, batch.position) = (Some(Reset::new(3, "a\nb")), Some(b"p".to_vec()));
        [&b""[..], b"x\n"].into_iter().for_each(|item| batch.push(item));
        batch
    }

    #[test]
    fn the_bytes_are_those_that_an_aof_holds() {
        let numbers = [7u64, 2, 1].map(u64::to_le_bytes).concat();
        let parts: [&[u8]; 6] = [
            b"\x01",
            &numbers,
            b"\x03\x07",
            b"\x03\0\0\0\0\0\0\0\x03\0\0\0a b\x01\0\0\0p",
            b"\x09\0\0\0\0\0\0\0",
            b"\0\0\0\0\x02\0\0\0x\n",
        ];
        assert_eq!(full().to_bytes(), parts.concat());
        assert_eq!(Batch::parse(&parts.concat()), Some(full()));
        assert_eq!(full().items().collect::<Vec<_>>(), [&b""[..], b"x\n"]);
    }

    #[test]
    fn bytes_that_stop_inside_a_part_are_refused() {
        let bytes = full().to_bytes();
        let whole: Vec<_> =
            (0..bytes.len()).filter(|&end| Batch::parse(&bytes[..end]).is_some()).collect();
        assert_eq!(whole, [bytes.len() - 10, bytes.len() - 6]);
    }

    #[test]
    fn a_batch_with_no_number_can_only_sweep() {
        assert!(Batch::parse(&Batch::of_swept_keys(7).to_bytes()).is_some());
        assert_eq!(Batch::parse(&Batch { step: 0, ..full() }.to_bytes()), None);
    }
}
