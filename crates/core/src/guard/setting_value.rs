//! Reading a setting's value.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BadSetting {
    Unknown(Vec<u8>),
    Range { name: &'static str, min: i128, max: i128 },
    Format,
    RangeNeedsInt,
    MinAboveMax,
    MaxlenRefusesAll,
}

/// Whether a value asks for the setting to be dropped.
pub(super) fn is_default(value: &[u8]) -> bool {
    value.eq_ignore_ascii_case(b"default") || value.eq_ignore_ascii_case(b"unset")
}

/// An integer within a range, or `None` for the default.
pub(super) fn number<T: TryFrom<i128>>(
    name: &'static str,
    value: &[u8],
    min: i128,
    max: i128,
) -> Result<Option<T>, BadSetting> {
    if is_default(value) {
        return Ok(None);
    }
    let parsed = str::from_utf8(value).ok().and_then(|text| text.parse::<i128>().ok());
    let parsed = parsed.filter(|n| (min..=max).contains(n)).and_then(|n| n.try_into().ok());
    parsed.map(Some).ok_or(BadSetting::Range { name, min, max })
}
