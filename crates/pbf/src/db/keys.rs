//! The cache keys of an item, and which keys a sweep may drop.

use super::config::FilterSpec;
use super::item::Form;
use super::template::{KeyPart, KeyTemplate};
use crate::error::{Error, Result};
use cacheguard_core::guard::{ItemFormat, ItemRule};

/// The cache keys of one filter or shard.
#[derive(Clone, Debug)]
pub struct Keys {
    /// What stands before and after the item, in each key.
    affixes: Vec<(Vec<u8>, Vec<u8>)>,
    forms: Vec<Form>,
}

impl Keys {
    /// `filter_key` is the key of the filter or shard, and `forms` are its speller's. Refuses keys
    /// that a sweep could not tell from others, unless the user has said that there are none.
    pub fn new(spec: &FilterSpec, forms: &[Form], filter_key: &[u8]) -> Result<Self> {
        let fill = |parts: &[KeyPart]| -> Vec<u8> {
            let parts = parts.iter().map(|part| match part {
                KeyPart::Text(text) => text.as_bytes(),
                KeyPart::Filter => filter_key,
            });
            parts.flatten().copied().collect()
        };
        let affixes = |key: &KeyTemplate| (fill(&key.before), fill(&key.after));
        let affixes: Vec<_> = spec.cache_keys.iter().map(affixes).collect();
        if let Some((before, after)) = affixes.first()
            && forms.contains(&Form::Any)
            && !spec.owns_keys
        {
            let [before, after] = [before, after].map(|bytes| String::from_utf8_lossy(bytes));
            return Err(Error::new(format!(
                "the items of {} can be any text, so a key such as `{before}verify:abc{after}` \
                 looks like a cached row, and would be dropped after a TRUNCATE. If every key that \
                 fits {} is a cached row, give --owns-keys (owns-keys = true)",
                spec.name, spec.cache_keys[0]
            )));
        }
        Ok(Self { affixes, forms: forms.to_vec() })
    }

    /// What stands before and after the item, for each cache key.
    pub fn affixes(&self) -> &[(Vec<u8>, Vec<u8>)] {
        &self.affixes
    }

    /// Whether some row could be cached at this key. A sweep drops it only if it also has a TTL.
    pub fn fits(&self, key: &[u8]) -> bool {
        self.affixes.iter().any(|(before, after)| {
            let item = key.strip_prefix(&before[..]).and_then(|key| key.strip_suffix(&after[..]));
            item.is_some_and(|item| has_forms(item, &self.forms))
        })
    }
}

/// Tracks every length of a start of the item that fits the forms so far.
fn has_forms(item: &[u8], forms: &[Form]) -> bool {
    /// MySQL's widest `DECIMAL`, with a sign.
    const LONGEST_INTEGER: usize = 66;
    let is = |format, text: &[u8]| ItemRule { format, ..ItemRule::default() }.check(text).is_ok();
    let mut ends = vec![0];
    for form in forms {
        let Some(&first) = ends.first() else { return false };
        let lengths = match form {
            Form::Any => {
                ends = (first..=item.len()).collect();
                continue;
            }
            Form::Fixed(text) => text.len()..=text.len(),
            Form::Integer => 1..=LONGEST_INTEGER,
            Form::Uuid => 36..=36,
            Form::Hex(digits) => *digits..=*digits,
        };
        let fits = |text: &[u8]| match form {
            Form::Fixed(fixed) => text == fixed.as_bytes(),
            Form::Integer => is(ItemFormat::Int, text),
            Form::Uuid => is(ItemFormat::Uuid, text),
            _ => text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')),
        };
        let spans = ends.iter().flat_map(|&at| lengths.clone().map(move |length| at..at + length));
        let spans = spans.filter(|span| item.get(span.clone()).is_some_and(fits));
        ends = spans.map(|span| span.end).collect();
        ends.sort_unstable();
        ends.dedup();
    }
    ends.last() == Some(&item.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(template: &str, forms: &[Form], owns_keys: bool) -> Result<Keys> {
        let cache_keys = vec![template.parse().unwrap()];
        let spec = FilterSpec { cache_keys, owns_keys, ..FilterSpec::new("users", "users") };
        Keys::new(&spec, forms, b"{users:7}")
    }

    #[test]
    fn a_sweep_takes_only_keys_of_the_columns_types() {
        let forms = [Form::Integer, Form::Fixed(":".into()), Form::Hex(2)];
        let keys = keys("{filter}:[{item}]", &forms, false).unwrap();
        assert!(keys.fits(b"{users:7}:[-12:0f]"));
        for item in ["012:0f", "12:0F", "12:0f0", "12", "count:0f", ""] {
            assert!(!keys.fits(format!("{{users:7}}:[{item}]").as_bytes()), "{item}");
        }
        assert!(!keys.fits(b"{users:8}:[12:0f]"));
    }

    #[test]
    fn text_items_need_the_users_word() {
        let forms = [Form::Any, Form::Fixed(":".into()), Form::Integer];
        let error = keys("email:{item}", &forms, false).unwrap_err().to_string();
        assert!(error.contains("`email:verify:abc`") && error.contains("--owns-keys"), "{error}");
        let keys = keys("email:{item}", &forms, true).unwrap();
        assert!(keys.fits(b"email:a:b:7") && !keys.fits(b"email:a:7:b"));
    }
}
