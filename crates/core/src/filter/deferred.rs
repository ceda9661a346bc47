//! The first writes to a large layer.
//!
//! Its memory is mapped lazily, and each probe of a batch would fault a page of its own: 10,000
//! items would hold the server for 20 ms. So the layer is brought into use from its start, a
//! region for every so many writes, and a write beyond that waits in its region's list. That is
//! over by the time that the layer is about 1% full.

use super::cpu::prefetched;
use super::hash::Bits;
use super::lines::{Line, View};

/// Faulting all of a smaller layer in takes a few milliseconds at most.
pub const MIN_LINES: u32 = 1 << 16;
const REGION_LINES: u32 = 1024;
const PAGE_LINES: usize = 64;
/// A region's 16 faults take as long as these writes do.
const WRITES_PER_REGION: u32 = 512;
/// What a waiting write takes, in lists that are two thirds full.
const WRITE_BYTES: u64 = 15;

/// Two lists, so that a search reads only the short one.
#[derive(Clone, Default)]
struct Region {
    lines: Vec<u16>,
    words: Vec<u64>,
}

#[derive(Clone)]
pub struct Deferred {
    regions: Vec<Region>,
    /// The bits that each write has.
    count: u8,
    /// How many regions are in use.
    in_use: u32,
    writes: u32,
    waiting: u64,
}

impl Deferred {
    pub fn new(lines: u32, count: u8) -> Self {
        let regions = vec![Region::default(); lines.div_ceil(REGION_LINES) as usize];
        Self { regions, count, in_use: 0, writes: 0, waiting: 0 }
    }

    pub fn bytes(&self) -> u64 {
        (size_of::<Self>() + size_of_val(&*self.regions)) as u64 + self.waiting * WRITE_BYTES
    }

    pub fn is_over(&self) -> bool {
        self.in_use as usize == self.regions.len()
    }

    /// Starts to fetch what reading and writing a line will need.
    pub fn fetch(&self, lines: View, index: u32) {
        let region = &self.regions[(index / REGION_LINES) as usize];
        if index / REGION_LINES < self.in_use {
            prefetched(lines.get(index));
        }
        region.lines.iter().step_by(32).for_each(|place| _ = prefetched(place));
        region.words.last().map(prefetched);
    }

    /// What a line holds.
    pub fn read(&self, lines: View, index: u32) -> Line {
        let (number, place) = (index / REGION_LINES, (index % REGION_LINES) as u16);
        if number < self.in_use {
            return lines.get(index).clone();
        }
        let (region, line) = (&self.regions[number as usize], Line::default());
        if region.lines.contains(&place) {
            let writes = region.lines.iter().zip(&region.words).filter(|(at, _)| **at == place);
            writes.for_each(|(_, &word)| Bits { word, count: self.count }.set(&line));
        }
        line
    }

    pub fn write(&mut self, lines: View, index: u32, bits: Bits) {
        let number = index / REGION_LINES;
        if number < self.in_use {
            bits.set(lines.get(index));
        } else {
            let region = &mut self.regions[number as usize];
            region.lines.push((index % REGION_LINES) as u16);
            region.words.push(bits.word);
            self.waiting += 1;
        }
        self.writes += 1;
        if self.writes.is_multiple_of(WRITES_PER_REGION) && !self.is_over() {
            self.use_next_region(lines);
        }
    }

    pub fn use_next_region(&mut self, lines: View) {
        let first = self.in_use * REGION_LINES;
        // A page that is read before it is written faults twice.
        for index in (first..lines.len.min(first + REGION_LINES)).step_by(PAGE_LINES) {
            lines.get(index)[0].set(0);
        }
        let region = std::mem::take(&mut self.regions[self.in_use as usize]);
        for (&place, &word) in region.lines.iter().zip(&region.words) {
            Bits { word, count: self.count }.set(lines.get(first + u32::from(place)));
        }
        self.waiting -= region.lines.len() as u64;
        self.in_use += 1;
    }

    /// Adds the waiting writes to a copy of the lines from `first` on.
    pub fn complete(&self, first: u32, copy: &[Line]) {
        let numbers = first / REGION_LINES..(first + copy.len() as u32).div_ceil(REGION_LINES);
        for (number, region) in numbers.map(|number| (number, &self.regions[number as usize])) {
            for (&place, &word) in region.lines.iter().zip(&region.words) {
                let index = (number * REGION_LINES + u32::from(place)).checked_sub(first);
                if let Some(line) = index.and_then(|index| copy.get(index as usize)) {
                    Bits { word, count: self.count }.set(line);
                }
            }
        }
    }
}
