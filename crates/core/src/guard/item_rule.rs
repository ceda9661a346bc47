//! Which ids can exist at all. Each format allows one spelling of an id, since the filter compares
//! bytes.

use super::setting_value::{BadSetting, is_default, number};

const UUID_LEN: usize = 36;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ItemFormat {
    #[default]
    Any,
    /// Decimal digits of any length with no leading zero, after an optional minus sign.
    Int,
    /// Lower-case hexadecimal in groups of 8, 4, 4, 4 and 12.
    Uuid,
}

impl ItemFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Int => "int",
            Self::Uuid => "uuid",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ItemRule {
    pub format: ItemFormat,
    pub min: Option<i128>,
    pub max: Option<i128>,
    pub maxlen: Option<u32>,
}

/// How an item breaks a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is longer than item-maxlen {0}")]
    TooLong(u32),
    #[error("it is not an integer in canonical decimal (item-format int)")]
    NotInt,
    #[error("it is not a lower-case UUID (item-format uuid)")]
    NotUuid,
    #[error("it is below item-min")]
    BelowMin,
    #[error("it is above item-max")]
    AboveMax,
}

impl ItemRule {
    /// Sets one of the `item-` settings from its text.
    pub fn set(&mut self, name: &[u8], value: &[u8]) -> Result<(), BadSetting> {
        let (low, high) = (i64::MIN.into(), u64::MAX.into());
        match &name.to_ascii_lowercase()[..] {
            b"item-format" if is_default(value) => self.format = ItemFormat::Any,
            b"item-format" => {
                let mut formats = [ItemFormat::Any, ItemFormat::Int, ItemFormat::Uuid].into_iter();
                let format =
                    formats.find(|format| value.eq_ignore_ascii_case(format.name().as_bytes()));
                self.format = format.ok_or(BadSetting::Format)?;
            }
            b"item-min" => self.min = number("item-min", value, low, high)?,
            b"item-max" => self.max = number("item-max", value, low, high)?,
            b"item-maxlen" => self.maxlen = number("item-maxlen", value, 1, 1 << 29)?,
            _ => return Err(BadSetting::Unknown(name.into())),
        }
        Ok(())
    }

    /// Each `item-` setting with its text.
    pub fn values(&self) -> [(&'static str, Option<String>); 4] {
        [
            ("item-format", Some(self.format.name().into())),
            ("item-min", self.min.map(|min| min.to_string())),
            ("item-max", self.max.map(|max| max.to_string())),
            ("item-maxlen", self.maxlen.map(|maxlen| maxlen.to_string())),
        ]
    }

    /// Refuses a combination that has no effect, or that no item could satisfy.
    pub(super) fn check_whole(&self) -> Result<(), BadSetting> {
        let shortest = match self.format {
            ItemFormat::Uuid => UUID_LEN,
            _ => 0
                .clamp(self.min.unwrap_or(i128::MIN), i128::MAX)
                .min(self.max.unwrap_or(i128::MAX))
                .to_string()
                .len(),
        };
        if self.format != ItemFormat::Int && self.min.or(self.max).is_some() {
            Err(BadSetting::RangeNeedsInt)
        } else if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            Err(BadSetting::MinAboveMax)
        } else if self.maxlen.is_some_and(|maxlen| (maxlen as usize) < shortest) {
            Err(BadSetting::MaxlenRefusesAll)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn check(&self, item: &[u8]) -> Result<(), Flaw> {
        if let Some(maxlen) = self.maxlen.filter(|&maxlen| item.len() > maxlen as usize) {
            return Err(Flaw::TooLong(maxlen));
        }
        match self.format {
            ItemFormat::Any => Ok(()),
            ItemFormat::Int => self.check_int(item),
            ItemFormat::Uuid => is_uuid(item).then_some(()).ok_or(Flaw::NotUuid),
        }
    }

    fn check_int(&self, item: &[u8]) -> Result<(), Flaw> {
        let (sign, digits) = item.strip_prefix(b"-").map_or((1, item), |digits| (-1, digits));
        let starts_well = item == b"0" || matches!(digits, [b'1'..=b'9', ..]);
        if !starts_well || !digits.iter().all(u8::is_ascii_digit) {
            return Err(Flaw::NotInt);
        }
        // A number of 21 digits is beyond every bound, so further digits cannot matter.
        let leading = digits.iter().take(21);
        let value = || sign * leading.clone().fold(0, |n, digit| n * 10 + i128::from(digit - b'0'));
        if self.min.is_some_and(|min| value() < min) {
            Err(Flaw::BelowMin)
        } else if self.max.is_some_and(|max| value() > max) {
            Err(Flaw::AboveMax)
        } else {
            Ok(())
        }
    }
}

fn is_uuid(item: &[u8]) -> bool {
    let fits = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
    };
    item.len() == UUID_LEN && item.iter().enumerate().all(fits)
}
