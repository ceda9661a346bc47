//! The bitmap of an exact set: one bit for each id, in pages that come as the ids do.
//!
//! An id has one home. If its page exists, the bit is the whole
//! truth. If the set could not afford the page, the id *spills* to the Bloom layers, and no page is
//! ever made within the range of those that were spilled. A bitmap that ends up with only a few
//! stray ids is dropped whole.
//!
//! Roads not taken: Roaring's sorted arrays take 16 bits an id, which is no less than the layers
//! take at the usual rates, and they grow with each add, where a replica has to be told of growth.

mod decimal;

pub use decimal::id;

use super::cpu::prefetched;
use bitvec::array::BitArray;
use foldhash::fast::FixedState;
use indexmap::IndexMap;
use std::ops::RangeInclusive;

pub const PAGE_BYTES: u64 = 4096;
pub const PAGE_IDS: u64 = PAGE_BYTES * 8;
pub type Page = BitArray<[u64; PAGE_BYTES as usize / 8]>;

const NO_PAGE: u64 = u64::MAX;
static NO_IDS: Page = Page::ZERO;
/// What a page takes in the index, which is three quarters full on average.
const INDEX_BYTES: u64 = 48;

/// Where the answer for an item lies.
#[derive(Clone, Copy)]
pub struct Bit<'a> {
    page: &'a Page,
    index: u16,
}

impl Bit<'_> {
    pub const CLEAR: Bit<'static> = Bit { page: &NO_IDS, index: 0 };

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.page[usize::from(self.index) % PAGE_IDS as usize]
    }
}

#[derive(Clone)]
pub struct IdSet {
    /// By number, in the order of their making, which a dump follows. None is ever removed.
    pages: IndexMap<u64, Box<Page>, FixedState>,
    /// The number and the place of the page that the last insert found. Loads mostly ascend.
    recent: (u64, usize),
    len: u64,
    /// What the user expects the whole generation to hold.
    pub capacity: u64,
    /// How many pages it may have. A primary decides that and tells its replicas.
    pub max_pages: u32,
    /// The numbers of the pages whose ids may be in the layers.
    pub spilled: Option<RangeInclusive<u64>>,
}

impl IdSet {
    pub fn new(capacity: u64, seed: u64) -> Self {
        let pages = IndexMap::with_hasher(FixedState::with_seed(seed));
        Self { pages, recent: (NO_PAGE, 0), len: 0, capacity, max_pages: 0, spilled: None }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The bytes on the heap, once it has every page that it may have.
    pub fn bytes(&self) -> u64 {
        size_of::<Self>() as u64 + bytes_of_pages(self.max_pages.into())
    }

    #[inline(always)]
    fn has_spilled(&self, number: u64) -> bool {
        self.spilled.as_ref().is_some_and(|spilled| spilled.contains(&number))
    }

    /// The item's bit, which it starts to fetch. `None` is an item for the layers.
    #[inline(always)]
    pub fn find(&self, item: &[u8]) -> Option<Bit<'_>> {
        let (number, index) = split(id(item)?);
        match self.pages.get(&number) {
            Some(page) => {
                prefetched(&page.data[index / 64]);
                Some(Bit { page, index: index as u16 })
            }
            None => (!self.has_spilled(number)).then_some(Bit::CLEAR),
        }
    }

    /// Says whether the id is new, or `None` if it spills. If it needs a page too many, `grow` may
    /// raise `max_pages`.
    #[inline(always)]
    pub fn insert(&mut self, id: u64, grow: impl FnOnce(&mut Self)) -> Option<bool> {
        let (number, index) = split(id);
        if number != self.recent.0 {
            let place = match self.pages.get_index_of(&number) {
                Some(place) => place,
                None if self.has_spilled(number) => return None,
                None => self.make_page(number, grow)?,
            };
            self.recent = (number, place);
        }
        let page = &mut self.pages[self.recent.1];
        // A known id writes nothing, and so copies no page during a fork.
        let is_new = !page[index];
        if is_new {
            page.set(index, true);
            self.len += 1;
        }
        Some(is_new)
    }

    #[cold]
    fn make_page(&mut self, number: u64, grow: impl FnOnce(&mut Self)) -> Option<usize> {
        if self.is_full() {
            grow(self);
        }
        if self.is_full() {
            let (first, last) = self.spilled.clone().unwrap_or(number..=number).into_inner();
            self.spilled = Some(first.min(number)..=last.max(number));
            return None;
        }
        Some(self.pages.insert_full(number, Box::new(Page::ZERO)).0)
    }

    /// Says whether the item was there. `None` is an item for the layers.
    pub fn remove(&mut self, item: &[u8]) -> Option<bool> {
        let was_there = self.find(item)?.is_set();
        if was_there {
            let (number, index) = split(id(item)?);
            self.pages[&number].set(index, false);
            self.len -= 1;
        }
        Some(was_there)
    }

    /// Whether it has every page that it may have.
    pub fn is_full(&self) -> bool {
        self.pages.len() >= self.max_pages as usize
    }

    /// The pages with their numbers, in the order of their making.
    pub fn pages(&self) -> &indexmap::map::Slice<u64, Box<Page>> {
        self.pages.as_slice()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.pages.iter().flat_map(|(number, page)| {
            page.iter_ones().map(move |index| number * PAGE_IDS + index as u64)
        })
    }

    pub fn has_page(&self, number: u64) -> bool {
        self.pages.contains_key(&number)
    }

    /// Appends a stored page, whose number is new.
    pub fn push_page(&mut self, number: u64, page: Page) {
        self.len += page.count_ones() as u64;
        self.pages.insert(number, Box::new(page));
    }
}

pub fn bytes_of_pages(pages: u64) -> u64 {
    pages.saturating_mul(PAGE_BYTES + INDEX_BYTES)
}

/// The number of an id's page, and its place there.
#[inline(always)]
fn split(id: u64) -> (u64, usize) {
    (id / PAGE_IDS, (id % PAGE_IDS) as usize)
}
