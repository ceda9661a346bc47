//! Sets of transactions, named in the way of either server.
//!
//! MySQL numbers each server's transactions without gaps, and a set lists ranges:
//! `3e11fa47-…:1-5:9`. MariaDB numbers a domain's, and `0-1-5` stands for all that server 1 wrote
//! in domain 0 up to number 5.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

/// Who numbered a transaction.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    MySql { uuid: u128, tag: String },
    MariaDb { domain: u32, server: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gtid {
    pub origin: Origin,
    pub number: u64,
}

/// Each origin has at least one range. They are in order, and no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet(BTreeMap<Origin, Vec<Range<u64>>>);

impl GtidSet {
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let Some((uuid, pieces)) = part.split_once(':') else {
                let [domain, server, number] = part.split('-').collect::<Vec<_>>()[..] else {
                    return None;
                };
                let (domain, server) = (domain.parse().ok()?, server.parse().ok()?);
                let origin = Origin::MariaDb { domain, server };
                set.insert(&Gtid { origin, number: number.parse().ok()? });
                continue;
            };
            let uuid = u128::from_str_radix(&uuid.replace('-', ""), 16).ok()?;
            let mut tag = "";
            for piece in pieces.split(':') {
                if !piece.starts_with(|c: char| c.is_ascii_digit()) {
                    let is_plain = piece.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                    tag = is_plain.then_some(piece)?;
                    continue;
                }
                let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
                let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
                set.add(&Origin::MySql { uuid, tag: tag.into() }, range);
            }
        }
        Some(set)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, Gtid { origin, number }: &Gtid) {
        let first = if matches!(origin, Origin::MariaDb { .. }) { 1 } else { *number };
        self.add(origin, first..number.saturating_add(1));
    }

    fn add(&mut self, origin: &Origin, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let ranges = self.0.entry(origin.clone()).or_default();
        let from = ranges.partition_point(|range| range.end < new.start);
        let to = ranges.partition_point(|range| range.start <= new.end);
        let join = |a: Range<u64>, b: &Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        let joined = ranges[from..to].iter().fold(new, join);
        ranges.splice(from..to, [joined]);
    }

    fn ranges(&self) -> impl Iterator<Item = (&Origin, &Range<u64>)> {
        self.0.iter().flat_map(|(origin, ranges)| ranges.iter().map(move |range| (origin, range)))
    }

    fn of(&self, origin: &Origin) -> &[Range<u64>] {
        self.0.get(origin).map_or(&[], |ranges| ranges)
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        self.of(&gtid.origin).iter().any(|range| range.contains(&gtid.number))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.ranges().all(|(origin, part)| {
            self.of(origin).iter().any(|range| range.start <= part.start && part.end <= range.end)
        })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut common = Self::default();
        for (origin, a) in self.ranges() {
            for b in other.of(origin) {
                common.add(origin, a.start.max(b.start)..a.end.min(b.end));
            }
        }
        common
    }

    /// `gtid` must be the last of its origin, if that is MariaDB.
    pub fn without(&self, gtid: &Gtid) -> Self {
        let mut rest = Self::default();
        for (origin, range) in self.ranges() {
            let cut = if *origin == gtid.origin { gtid.number } else { u64::MAX };
            rest.add(origin, range.start..range.end.min(cut));
            rest.add(origin, range.start.max(cut.saturating_add(1))..range.end);
        }
        rest
    }

    /// The last transaction of each origin.
    pub fn lasts(&self) -> impl Iterator<Item = Gtid> {
        self.0.iter().filter_map(|(origin, ranges)| {
            Some(Gtid { origin: origin.clone(), number: ranges.last()?.end - 1 })
        })
    }

    /// What a server must be told, and must have: for MariaDB, only each domain's latest.
    pub fn heads(&self) -> Self {
        let is_superseded = |origin: &Origin, number| {
            let Origin::MariaDb { domain, server } = *origin else { return false };
            self.lasts().any(|other| {
                matches!(other.origin, Origin::MariaDb { domain: d, server: s }
                    if d == domain && (other.number, s) > (number, server))
            })
        };
        let mut heads = self.clone();
        for last in self.lasts().filter(|last| is_superseded(&last.origin, last.number)) {
            heads.0.remove(&last.origin);
        }
        heads
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MariaDb { domain, server } => write!(out, "{domain}-{server}"),
            Self::MySql { uuid, tag } => {
                let hex = format!("{uuid:032x}");
                let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]);
                write!(out, "{}{}{tag}", groups.join("-"), if tag.is_empty() { "" } else { ":" })
            }
        }
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mark = if matches!(self.origin, Origin::MariaDb { .. }) { '-' } else { ':' };
        write!(out, "{}{mark}{}", self.origin, self.number)
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, (origin, ranges)) in self.0.iter().enumerate() {
            write!(out, "{}{origin}", if index > 0 { "," } else { "" })?;
            for Range { start, end } in ranges {
                match origin {
                    Origin::MariaDb { .. } => write!(out, "-{}", end - 1)?,
                    Origin::MySql { .. } => write!(out, ":{start}-{}", end - 1)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(text: &str) -> GtidSet {
        GtidSet::parse(&text.replace('A', A)).unwrap()
    }

    #[test]
    fn sets_are_read_as_the_servers_print_them() {
        let text = set("A:7:1-5:6:9:job:1-2,\nA:11").to_string().replace(A, "A");
        assert_eq!(text, "A:1-7:9-9:11-11,A:job:1-2");
        assert_eq!(set(&text).to_string().replace(A, "A"), text);
        assert_eq!(set("1-2-30,0-1-5").to_string(), "0-1-5,1-2-30");
        for damaged in ["0-1", "x:1", "0/16B3748", "0:1-", "0:a'b:1", "0:18446744073709551615"] {
            assert_eq!(GtidSet::parse(damaged), None, "{damaged}");
        }
    }

    #[test]
    fn sets_agree_with_bit_masks() {
        let mut rng = fastrand::Rng::with_seed(1);
        let of = |mask: u16| {
            let numbers = (0..16).filter(|bit| mask >> bit & 1 == 1);
            set(&numbers.rev().map(|bit| format!("A:{},", bit + 1)).collect::<String>())
        };
        for _ in 0..2000 {
            let (a, b, bit) = (rng.u16(..) | rng.u16(..), rng.u16(..) & rng.u16(..), rng.u8(..16));
            let gtid = of(1 << bit).lasts().next().unwrap();
            assert_eq!(of(a).covers(&of(b)), a & b == b);
            assert_eq!(of(a).intersection(&of(b)), of(a & b));
            assert_eq!(of(a).contains(&gtid), a >> bit & 1 == 1);
            assert_eq!(of(a).without(&gtid), of(a & !(1 << bit)));
        }
    }

    #[test]
    fn mariadb_is_told_one_transaction_for_each_domain() {
        let history = set("0-1-5,0-2-6,1-1-3");
        assert_eq!(history.heads().to_string(), "0-2-6,1-1-3");
        let last = set("0-2-6").lasts().next().unwrap();
        assert_eq!(history.without(&last).heads().to_string(), "0-2-5,1-1-3");
        assert!(history.covers(&set("0-1-4")) && !history.covers(&set("0-1-6")));
    }
}
