//! Spells a row as an item, the way an application would.

use super::template::{ItemPart, ItemTemplate, Spelling};
use crate::error::{Error, Result};

/// A column, as a source finds it in the catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// What a column holds, and so in which form a source hands over its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Canonical decimal.
    Integer,
    /// Lower-case hexadecimal with dashes.
    Uuid,
    /// UTF-8. `CHAR(n)` has `padded_to`, in characters, and may come bare or padded.
    Text { caseless: bool, padded_to: Option<usize> },
    /// The bytes themselves. `BINARY(n)` has a `width`.
    Binary { width: Option<usize> },
    /// The name of a type that has no single spelling, such as a float or a timestamp.
    Other(String),
}

/// A stretch of every item of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Fixed(String),
    Integer,
    Uuid,
    /// This many hexadecimal digits.
    Hex(usize),
    Any,
}

/// A template that has been checked against a table.
#[derive(Clone, Debug)]
pub struct Speller {
    template: ItemTemplate,
    steps: Vec<Step>,
    forms: Vec<Form>,
    columns: Vec<usize>,
    item: Vec<u8>,
}

#[derive(Clone, Debug)]
enum Step {
    Fixed(String),
    /// `value` is an index into the values that [`Speller::spell`] takes.
    Value {
        value: usize,
        spelling: Spelling,
        padded_to: Option<usize>,
    },
}

impl Speller {
    /// Without a template the item is the primary key. A spelling that would be a guess is refused.
    pub fn new(
        table: &str,
        template: Option<&ItemTemplate>,
        columns: &[Column],
        primary_key: &[String],
    ) -> Result<Self> {
        if template.is_none() && primary_key.is_empty() {
            return Err(Error::new(format!(
                "{table} has no primary key; name the item's columns, as in --item '{{id}}'"
            )));
        }
        let template = template.cloned().unwrap_or_else(|| ItemTemplate::joining(primary_key));
        let (mut steps, mut forms, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for (place, part) in template.0.iter().enumerate() {
            let (name, spelling) = match part {
                ItemPart::Column(name, spelling) => (name, *spelling),
                ItemPart::Text(text) => {
                    steps.push(Step::Fixed(text.clone()));
                    forms.push(Form::Fixed(text.clone()));
                    continue;
                }
            };
            let index =
                columns.iter().position(|column| column.name == *name).ok_or_else(|| {
                    let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
                    Error::new(format!(
                        "{table} has no column `{name}`; it has {}",
                        names.join(", ")
                    ))
                })?;
            let kind = &columns[index].kind;
            let spelling = (kind.spelling(spelling))
                .ok_or_else(|| refusal(table, &columns[index], &template, place))?;
            if !used.contains(&index) {
                used.push(index);
            }
            let value = used.iter().position(|used| *used == index).expect("it is there now");
            let padded_to = if let Kind::Text { padded_to, .. } = kind { *padded_to } else { None };
            steps.push(Step::Value { value, spelling, padded_to });
            forms.push(kind.form(spelling));
        }
        Ok(Self { template, steps, forms, columns: used, item: Vec::new() })
    }

    /// The columns whose values [`Self::spell`] takes, in that order, as indexes into those that
    /// [`Self::new`] was given.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The template in use, which may be the default.
    pub fn template(&self) -> &ItemTemplate {
        &self.template
    }

    /// What every item looks like.
    pub fn forms(&self) -> &[Form] {
        &self.forms
    }

    /// Whether the item is the value of its one column, unchanged.
    pub fn is_verbatim(&self) -> bool {
        use Spelling::{Exact, Raw};
        matches!(self.steps[..], [Step::Value { spelling: Exact | Raw, padded_to: None, .. }])
    }

    /// The most items that a row has.
    pub fn most_items(&self) -> u64 {
        let is_padded = |step: &Step| matches!(step, Step::Value { padded_to: Some(_), .. });
        1 + u64::from(self.steps.iter().any(is_padded))
    }

    /// Gives a row's items to `take`: none if a value is NULL, and a second one if a `CHAR(n)` is
    /// not full, since drivers differ on whether they strip its padding.
    #[inline]
    pub fn spell<V: AsRef<[u8]>>(
        &mut self,
        values: &[Option<V>],
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        for padded in [false, true] {
            let mut has_padding = false;
            self.item.clear();
            for step in &self.steps {
                match *step {
                    Step::Fixed(ref text) => self.item.extend_from_slice(text.as_bytes()),
                    Step::Value { value, spelling, padded_to } => {
                        let Some(value) = &values[value] else { return Ok(()) };
                        let (bare, padding) = strip(value.as_ref(), padded_to);
                        write(&mut self.item, bare, spelling);
                        has_padding |= padding > 0;
                        self.item.resize(self.item.len() + if padded { padding } else { 0 }, b' ');
                    }
                }
            }
            take(&self.item)?;
            if !has_padding {
                break;
            }
        }
        Ok(())
    }
}

impl Kind {
    fn choices(&self) -> &'static [Spelling] {
        match self {
            Self::Integer | Self::Uuid => &[Spelling::Exact],
            Self::Text { .. } => &[Spelling::Lower, Spelling::Exact],
            Self::Binary { width: None | Some(16) } => {
                &[Spelling::Hex, Spelling::Uuid, Spelling::Raw]
            }
            Self::Binary { .. } => &[Spelling::Hex, Spelling::Raw],
            Self::Other(_) => &[],
        }
    }

    fn spelling(&self, asked: Option<Spelling>) -> Option<Spelling> {
        match (asked, self) {
            (Some(asked), _) => self.choices().contains(&asked).then_some(asked),
            (None, Self::Integer | Self::Uuid | Self::Text { caseless: false, .. }) => {
                Some(Spelling::Exact)
            }
            (None, _) => None,
        }
    }

    fn form(&self, spelling: Spelling) -> Form {
        match (self, spelling) {
            (Self::Integer, _) => Form::Integer,
            (Self::Uuid, _) | (_, Spelling::Uuid) => Form::Uuid,
            (Self::Binary { width: Some(width) }, Spelling::Hex) => Form::Hex(2 * width),
            _ => Form::Any,
        }
    }
}

/// Says why the column at `place` in the template cannot be spelled so, and what would do.
fn refusal(table: &str, column: &Column, template: &ItemTemplate, place: usize) -> Error {
    let name = &column.name;
    let what = match &column.kind {
        Kind::Other(type_name) => {
            return Error::new(format!(
                "column `{name}` of {table} is of type {type_name}, which programs spell in many \
                 ways; give --item with columns that hold integers, UUIDs, text or bytes"
            ));
        }
        Kind::Integer => "holds integers",
        Kind::Uuid => "holds UUIDs",
        Kind::Text { caseless: true, .. } => "compares without case",
        Kind::Text { .. } => "holds text",
        Kind::Binary { .. } => "is binary",
    };
    let choices = column.kind.choices().iter().map(|spelling| {
        let mut mended = template.clone();
        mended.0[place] = ItemPart::Column(name.clone(), Some(*spelling));
        format!("'{mended}'")
    });
    Error::new(format!(
        "column `{name}` of {table} {what}; say how the application spells it, with --item {}",
        choices.collect::<Vec<_>>().join(" or ")
    ))
}

/// A value without its padding, and the spaces that fill its column.
#[inline]
fn strip(value: &[u8], padded_to: Option<usize>) -> (&[u8], usize) {
    let Some(width) = padded_to else { return (value, 0) };
    let bare = &value[..value.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)];
    let characters = bare.iter().filter(|byte| **byte & 0xc0 != 0x80).count();
    (bare, width.saturating_sub(characters).max(value.len() - bare.len()))
}

#[inline]
fn write(item: &mut Vec<u8>, value: &[u8], spelling: Spelling) {
    match spelling {
        Spelling::Exact | Spelling::Raw => item.extend_from_slice(value),
        Spelling::Lower if value.is_ascii() => {
            item.extend(value.iter().map(u8::to_ascii_lowercase))
        }
        Spelling::Lower => {
            for chunk in value.utf8_chunks() {
                item.extend_from_slice(chunk.valid().to_lowercase().as_bytes());
                item.extend_from_slice(chunk.invalid());
            }
        }
        Spelling::Hex | Spelling::Uuid => {
            const DIGITS: &[u8; 16] = b"0123456789abcdef";
            for (index, byte) in value.iter().enumerate() {
                if spelling == Spelling::Uuid && matches!(index, 4 | 6 | 8 | 10) {
                    item.push(b'-');
                }
                item.extend([DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speller(template: Option<&str>) -> Result<Speller> {
        let columns = [
            ("id", Kind::Integer),
            ("email", Kind::Text { caseless: true, padded_to: None }),
            ("code", Kind::Text { caseless: false, padded_to: Some(4) }),
            ("bin", Kind::Binary { width: Some(16) }),
            ("at", Kind::Other("timestamp".into())),
        ];
        let columns = columns.map(|(name, kind)| Column { name: name.into(), kind });
        let template = template.map(|text| text.parse().unwrap());
        Speller::new("t", template.as_ref(), &columns, &["code".into(), "id".into()])
    }

    fn items(template: Option<&str>, values: &[Option<&str>]) -> Vec<String> {
        let mut items = Vec::new();
        let take = |item: &[u8]| {
            items.push(String::from_utf8(item.into()).unwrap());
            Ok(())
        };
        speller(template).unwrap().spell(values, take).unwrap();
        items
    }

    #[test]
    fn rows_are_spelled_as_applications_do() {
        for code in ["é", "é   "] {
            assert_eq!(items(None, &[Some(code), Some("-7")]), ["é:-7", "é   :-7"]);
        }
        assert_eq!(items(None, &[Some("full"), Some("7")]), ["full:7"]);
        assert!(items(None, &[Some("full"), None]).is_empty());
        assert_eq!(items(Some("{email:lower}"), &[Some("İ ΟΔΟΣ")]), ["i\u{307} οδος"]);
        assert_eq!(
            items(Some("{bin:uuid} {bin:hex} {bin:raw}"), &[Some("0123456789:;<=>?")]),
            ["30313233-3435-3637-3839-3a3b3c3d3e3f 303132333435363738393a3b3c3d3e3f \
              0123456789:;<=>?"]
        );
    }

    #[test]
    fn a_guess_is_refused_with_the_choices() {
        for (template, cause) in [
            ("{id}:{email}", "'{id}:{email:lower}' or '{id}:{email:exact}'"),
            ("{bin}", "'{bin:hex}' or '{bin:uuid}' or '{bin:raw}'"),
            ("{id:hex}", "holds integers"),
            ("{at:exact}", "of type timestamp"),
            ("{ID}", "no column `ID`; it has id, email"),
        ] {
            let error = speller(Some(template)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
