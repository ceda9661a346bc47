//! Placeholders, the lease that a pending one carries, and the token that proves it.

/// What the guard writes at a cache key in place of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// Nobody knows yet. The lease is local to a node: a placeholder that was saved, replicated,
    /// copied or renamed has none, and its next reader loads.
    Pending(Option<Lease>),
    /// The database has no such row.
    Null,
}

impl Placeholder {
    /// Its name in GUARD.APPLY.
    pub fn word(self) -> &'static str {
        if self == Self::Null { "NULL" } else { "PENDING" }
    }
}

/// What a cache key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Missing,
    Value,
    Placeholder(Placeholder),
}

/// An open cache key.
pub trait CacheKey {
    fn entry(&self) -> Entry;
    /// The string, if the entry is a value.
    fn value(&self) -> &[u8];
    /// In Unix milliseconds.
    fn expires_at_ms(&self) -> Option<u64>;
    /// The same from `now`, for a host that can tell without reading a clock.
    fn ttl_ms(&self, now_unix_ms: impl FnOnce() -> u64) -> Option<u64> {
        Some(self.expires_at_ms()?.saturating_sub(now_unix_ms()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The newest attempt's token. Earlier attempts on this placeholder share its secret.
    pub(super) token: Token,
    pub(super) epoch: u32,
    pub(super) started_ms: u64,
    pub(super) until_ms: u64,
    pub(super) failed: bool,
    /// The filter lacked the item, so a row would be a false negative.
    pub(super) lacked: bool,
    /// It would have blocked the item, so a row shows it to be incomplete.
    pub(super) is_audit: bool,
    /// The end of the hold in which an attempt began.
    pub(super) hold_until_ms: Option<u64>,
    /// The newest attempt is one that began in the hold.
    pub(super) held: bool,
}

impl Lease {
    pub fn token(&self) -> Token {
        self.token
    }
}

/// One load's name. It starts with its deadline, so attempts sort in the order that they lapse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt(u64);

impl Attempt {
    const SERIAL_BITS: u32 = 22;

    pub fn new(deadline_ms: u64, serial: u32) -> Self {
        Self((deadline_ms << Self::SERIAL_BITS) | (u64::from(serial) % (1 << Self::SERIAL_BITS)))
    }

    pub fn deadline_ms(self) -> u64 {
        self.0 >> Self::SERIAL_BITS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(super) secret: u64,
    pub(super) attempt: Attempt,
}

impl Token {
    /// 32 hexadecimal digits.
    pub fn to_text(self) -> [u8; 32] {
        let mut text = [0; 32];
        let words = [self.secret >> 32, self.secret, self.attempt.0 >> 32, self.attempt.0];
        for (digits, word) in text.as_chunks_mut().0.iter_mut().zip(words) {
            *digits = hex(word as u32);
        }
        text
    }

    /// Anything else is a token that was never valid, which is void like any other.
    pub fn from_text(text: &[u8]) -> Option<Self> {
        let word = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let ([secret, attempt], []) = text.as_chunks::<16>() else { return None };
        Some(Self { secret: word(secret)?, attempt: Attempt(word(attempt)?) })
    }
}

/// Spreads the eight digits over the bytes of a word, and turns them all into text at once.
#[inline]
fn hex(number: u32) -> [u8; 8] {
    let spread = u64::from(number);
    let spread = (spread | spread << 16) & 0x0000_ffff_0000_ffff;
    let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    let digits = (spread | spread << 4) & 0x0f0f_0f0f_0f0f_0f0f;
    let letters = (digits + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
    (digits + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}
