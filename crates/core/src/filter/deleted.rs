//! The hashes of deleted items.
//!
//! They are in a B-tree, which never stalls to rehash and gives every node the same order to save
//! and digest. A descent misses the cache several times, and every item that is present would pay
//! for one, so a bitmap of the hashes' top bits answers for most.

use super::hash::Hash;
use bitvec::prelude::{BitBox, bitbox};
use std::collections::BTreeSet;

/// What one entry of a large B-tree of random 16-byte keys takes.
const BYTES_PER_HASH: u64 = 28;
/// The bitmap is made anew, with this many bits a hash, when it has a quarter as many left.
const SCREEN_BITS_PER_HASH: usize = 32;
/// Past this it is left to fill up, since making it would hold the server.
const MAX_SCREENED: usize = 1 << 18;

#[derive(Clone)]
pub struct Deleted {
    hashes: BTreeSet<Hash>,
    screen: BitBox<u8>,
    /// The hashes that have set a bit of the screen, whether or not they are still here.
    screened: usize,
    /// How often an item has left the set, which a dump in progress must notice.
    pub revivals: u64,
}

impl Default for Deleted {
    fn default() -> Self {
        Self { hashes: BTreeSet::new(), screen: empty_screen(1), screened: 0, revivals: 0 }
    }
}

fn empty_screen(hashes: usize) -> BitBox<u8> {
    bitbox![u8, bitvec::order::Lsb0; 0; hashes.max(16) * SCREEN_BITS_PER_HASH]
}

/// It rises with the hash, so that a walk through the tree writes the bitmap in order.
#[inline]
fn place(hash: Hash, screen: &BitBox<u8>) -> usize {
    (((hash.0 >> 64) * screen.len() as u128) >> 64) as usize
}

impl Deleted {
    pub fn len(&self) -> u64 {
        self.hashes.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.len() * BYTES_PER_HASH + self.screen.len() as u64 / 8
    }

    #[inline]
    fn may_contain(&self, hash: Hash) -> bool {
        self.screen[place(hash, &self.screen)]
    }

    #[inline]
    pub fn contains(&self, hash: Hash) -> bool {
        self.may_contain(hash) && self.hashes.contains(&hash)
    }

    /// Says whether the hash is new.
    pub fn insert(&mut self, hash: Hash) -> bool {
        if self.screened * SCREEN_BITS_PER_HASH / 4 >= self.screen.len()
            && self.hashes.len() <= MAX_SCREENED
        {
            (self.screen, self.screened) = (empty_screen(self.hashes.len()), self.hashes.len());
            for &known in &self.hashes {
                let place = place(known, &self.screen);
                self.screen.set(place, true);
            }
        }
        let place = place(hash, &self.screen);
        self.screen.set(place, true);
        let is_new = self.hashes.insert(hash);
        self.screened += usize::from(is_new);
        is_new
    }

    /// Says whether the hash was there.
    #[inline]
    pub fn revive(&mut self, hash: Hash) -> bool {
        let revived = self.may_contain(hash) && self.hashes.remove(&hash);
        self.revivals += u64::from(revived);
        revived
    }

    pub fn ascending_from(&self, start: Hash) -> impl Iterator<Item = Hash> {
        self.hashes.range(start..).copied()
    }
}
