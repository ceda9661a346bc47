//! Templates as they are written: text with `{fields}`, in which `{{` and `}}` stand for braces.

use std::fmt;
use std::str::FromStr;

/// How a row is spelled as an item, such as `{tenant}:{email:lower}`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct ItemTemplate(pub Vec<ItemPart>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemPart {
    Text(String),
    Column(String, Option<Spelling>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Lower,
    Exact,
    Hex,
    Uuid,
    Raw,
}

/// Where an item's row is cached, such as `{filter}:{item}`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct KeyTemplate {
    pub before: Vec<KeyPart>,
    pub after: Vec<KeyPart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPart {
    Text(String),
    Filter,
}

impl Spelling {
    const ALL: [Self; 5] = [Self::Lower, Self::Exact, Self::Hex, Self::Uuid, Self::Raw];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Exact => "exact",
            Self::Hex => "hex",
            Self::Uuid => "uuid",
            Self::Raw => "raw",
        }
    }
}

impl ItemTemplate {
    /// These columns, joined by `:`.
    pub fn joining(columns: &[String]) -> Self {
        let parts = columns
            .iter()
            .flat_map(|name| [ItemPart::Text(":".into()), ItemPart::Column(name.clone(), None)]);
        Self(parts.skip(1).collect())
    }
}

impl FromStr for ItemTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = split(text)?.into_iter().map(|piece| match piece {
            Piece::Text(text) => Ok(ItemPart::Text(text)),
            Piece::Field(field) => match field.rsplit_once(':') {
                None => Ok(ItemPart::Column(field.into(), None)),
                Some((column, name)) => (Spelling::ALL.into_iter())
                    .find(|spelling| spelling.name() == name)
                    .map(|spelling| ItemPart::Column(column.into(), Some(spelling)))
                    .ok_or_else(|| {
                        format!("there is no `:{name}`; choose :lower, :exact, :hex, :uuid or :raw")
                    }),
            },
        });
        let parts: Vec<ItemPart> = parts.collect::<Result<_, _>>()?;
        if parts.iter().all(|part| matches!(part, ItemPart::Text(_))) {
            return Err("an item needs a column in braces, such as {id}".into());
        }
        Ok(Self(parts))
    }
}

impl Default for KeyTemplate {
    fn default() -> Self {
        Self { before: vec![KeyPart::Filter, KeyPart::Text(":".into())], after: Vec::new() }
    }
}

impl FromStr for KeyTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut sides = vec![Vec::new()];
        for piece in split(text)? {
            let side = sides.last_mut().expect("there is a side");
            match piece {
                Piece::Text(text) => side.push(KeyPart::Text(text)),
                Piece::Field("filter") => side.push(KeyPart::Filter),
                Piece::Field("item") => sides.push(Vec::new()),
                Piece::Field(other) => {
                    return Err(format!(
                        "a cache key takes {{filter}} and {{item}}, not {{{other}}}; for a hash \
                         tag write {{{{{other}}}}}"
                    ));
                }
            }
        }
        match <[_; 2]>::try_from(sides) {
            Err(_) => Err("a cache key needs {item}, once".into()),
            Ok([before, _]) if before.is_empty() => {
                Err("a cache key needs a fixed prefix before {item}, as in users:{item}".into())
            }
            Ok([before, after]) => Ok(Self { before, after }),
        }
    }
}

impl TryFrom<String> for ItemTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

enum Piece<'a> {
    Text(String),
    Field(&'a str),
}

fn split(mut rest: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some(first) = rest.chars().next() {
        let is_brace = matches!(first, '{' | '}');
        rest = &rest[first.len_utf8()..];
        if is_brace && !rest.starts_with(first) {
            let field = rest.split_once('}').filter(|(field, _)| !field.contains('{'));
            let (field, after) = field
                .filter(|(field, _)| first == '{' && !field.is_empty())
                .ok_or("its braces do not pair up around a name; for a brace itself, double it")?;
            pieces.push(Piece::Field(field));
            rest = after;
            continue;
        }
        rest = &rest[usize::from(is_brace)..];
        match pieces.last_mut() {
            Some(Piece::Text(text)) => text.push(first),
            _ => pieces.push(Piece::Text(first.into())),
        }
    }
    Ok(pieces)
}

fn write_text(out: &mut fmt::Formatter, text: &str) -> fmt::Result {
    out.write_str(&text.replace('{', "{{").replace('}', "}}"))
}

impl fmt::Display for ItemTemplate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            ItemPart::Text(text) => write_text(out, text),
            ItemPart::Column(name, None) => write!(out, "{{{name}}}"),
            ItemPart::Column(name, Some(spelling)) => write!(out, "{{{name}:{}}}", spelling.name()),
        })
    }
}

impl fmt::Display for KeyTemplate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (parts, then) in [(&self.before, "{item}"), (&self.after, "")] {
            parts.iter().try_for_each(|part| match part {
                KeyPart::Text(text) => write_text(out, text),
                KeyPart::Filter => out.write_str("{filter}"),
            })?;
            out.write_str(then)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_prints_as_it_was_written() {
        for text in ["{id}", "é{{{a:b:exact}}}/{c:hex}"] {
            assert_eq!(text.parse::<ItemTemplate>().unwrap().to_string(), text);
        }
        for text in ["{filter}:{item}", "{{users}}::{item}:{filter}"] {
            assert_eq!(text.parse::<KeyTemplate>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_wrong_template_says_why() {
        for (text, cause) in [
            ("id", "in braces"),
            ("{id", "pair up"),
            ("id}x}", "pair up"),
            ("{}", "pair up"),
            ("{id:upper}", ":lower, :exact"),
        ] {
            assert!(text.parse::<ItemTemplate>().unwrap_err().contains(cause), "{text}");
        }
        for (text, cause) in [
            ("{item}:row", "fixed prefix"),
            ("users", "once"),
            ("u{item}{item}", "once"),
            ("{users}:{item}", "{{users}}"),
        ] {
            assert!(text.parse::<KeyTemplate>().unwrap_err().contains(cause), "{text}");
        }
    }
}
