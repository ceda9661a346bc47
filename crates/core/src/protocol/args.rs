//! Reading arguments. They stay bytes, borrowed from the host.

use super::Error;
use crate::filter::MIN_RATE;
use std::ops::RangeInclusive;

/// The arguments that have not been read yet.
pub struct Args<'a, A>(pub &'a [A]);

impl<'a, A: AsRef<[u8]>> Args<'a, A> {
    #[inline]
    pub fn next(&mut self) -> Result<&'a A, Error> {
        self.0.split_off_first().ok_or(Error::Arity)
    }

    /// Reads the next argument if it is this keyword, in any case.
    #[inline]
    pub fn eat(&mut self, keyword: &str) -> bool {
        let is_next = |arg: &A| arg.as_ref().eq_ignore_ascii_case(keyword.as_bytes());
        self.0.first().is_some_and(is_next) && self.next().is_ok()
    }

    /// Reads whichever of the keywords is next, and gives its meaning.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T, Error> {
        let found = choices.iter().find(|(keyword, _)| self.eat(keyword));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| self.unexpected())
    }

    pub fn integer<T: TryFrom<u64>>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<T, Error> {
        let number = parse::<u64>(self.next()?.as_ref()).filter(|number| range.contains(number));
        let out_of_range =
            || Error::Range { name, min: (*range.start()).into(), max: (*range.end()).into() };
        number.and_then(|number| number.try_into().ok()).ok_or_else(out_of_range)
    }

    pub fn rate(&mut self) -> Result<f64, Error> {
        parse_rate(self.next()?.as_ref())
    }

    /// All that are left, which must be one at least.
    #[inline]
    pub fn rest(&mut self) -> Result<&'a [A], Error> {
        Some(std::mem::take(&mut self.0)).filter(|rest| !rest.is_empty()).ok_or(Error::Arity)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[cold]
    pub fn unexpected(&self) -> Error {
        self.0.first().map_or(Error::Arity, |arg| Error::Syntax(arg.as_ref().into()))
    }
}

fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

pub fn parse_rate(bytes: &[u8]) -> Result<f64, Error> {
    parse(bytes).filter(|rate| (MIN_RATE..1.0).contains(rate)).ok_or(Error::Rate)
}
