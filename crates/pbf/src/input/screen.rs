//! Tells an id from what databases and spreadsheets print in its place.

/// Why a text may not be the id that the application will ask for. Each continues "line 7: `x`".
/// Whoever follows a hint must get a right load, and never the same hint again.
#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    #[error(
        "looks like a row of a table; print the ids alone, or with a header for --column{OR_RAW}"
    )]
    Row,
    #[error("looks like a row, but the header has one name; name every column there{OR_RAW}")]
    RowUnderOneName,
    #[error("has a space in it, like a row of a table or a message; print the ids alone{OR_RAW}")]
    Space,
    #[error(
        "looks like a header; name it with --column, or leave it out (psql -XAt, mysql -N){OR_RAW}"
    )]
    Header,
    #[error(
        "is part of a table drawn for the screen; print the ids alone with COPY, psql -XAt or \
         mysql -NB, which need no --column"
    )]
    Frame,
    #[error("has quotes; export the ids without them{OR_RAW} with its quotes")]
    Quoted,
    #[error(
        "has a backslash, which COPY and mysql use as an escape; give --raw, which loads it both \
         unescaped and as it stands"
    )]
    Escaped,
    #[error(
        "is how PostgreSQL prints a bytea; select it as the application spells it, such as \
         encode(id, 'hex'), or read the table with --db"
    )]
    Bytea,
    #[error("stands for a missing value; leave such rows out (WHERE id IS NOT NULL)")]
    Null,
    #[error("looks like a number that a spreadsheet has reformatted; export it as text{OR_RAW}")]
    Reformatted,
    #[error("has a carriage return inside; lines must end in LF or CRLF")]
    CarriageReturn,
    #[error("has a control or invisible character{IF_BINARY}")]
    Invisible,
    #[error(
        "is not text in UTF-8, or in UTF-16 with a byte-order mark; convert it (mysql \
         --default-character-set=utf8mb4, PGCLIENTENCODING=UTF8){IF_BINARY}"
    )]
    Encoding,
    #[error(
        "has a `?`, which mysql prints for a character that it cannot show; give mysql \
         --default-character-set=utf8mb4. If the `?` is still there, it is the id's own: give --raw"
    )]
    Replaced,
}

const OR_RAW: &str = ", or give --raw if it is the id";
const IF_BINARY: &str = "; if the key is binary, select it as the application spells it, such as \
    LOWER(HEX(id)), or give --raw if the application sends these very bytes";

/// Removes padding, and the byte-order marks that are left where files were joined.
#[inline]
pub fn trim(text: &[u8]) -> &[u8] {
    match text {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => trim_padded(text),
    }
}

fn trim_padded(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii();
    if text.is_ascii() {
        return text;
    }
    let padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    str::from_utf8(text).map_or(text, |text| text.trim_matches(padding).as_bytes())
}

/// Screens a trimmed line that should be one id and nothing else.
#[inline]
pub fn line(id: &[u8], first: bool) -> Result<(), Doubt> {
    if first && is_column_name(id) {
        return Err(Doubt::Header);
    }
    if is_plain(id) { Ok(()) } else { unusual_line(id) }
}

fn unusual_line(id: &[u8]) -> Result<(), Doubt> {
    value(id)?;
    match id.iter().find(|byte| b"\t,;|\"\\".contains(byte)) {
        Some(b'"') if !id.iter().any(|byte| b"\t,;|".contains(byte)) => Err(Doubt::Quoted),
        Some(b'\\') => Err(Doubt::Escaped),
        Some(_) => Err(Doubt::Row),
        None if id.contains(&b' ') => Err(Doubt::Space),
        None => Ok(()),
    }
}

/// Screens a trimmed value of a table's column, where separators and spaces are no surprise.
pub fn field(id: &[u8]) -> Result<(), Doubt> {
    match id {
        _ if is_plain(id) => Ok(()),
        [b'"', ..] => Err(Doubt::Quoted),
        _ => value(id),
    }
}

/// The quick test that nearly every id passes: no punctuation that any doubt depends on.
#[inline]
fn is_plain(id: &[u8]) -> bool {
    const ANYWHERE: u8 = 1;
    // What starts with a letter is no number and no frame, so addresses and paths pass too.
    const IN_A_WORD: u8 = 2;
    const HARMLESS: [u8; 256] = {
        let mut table = [0; 256];
        let mut byte = 0u8;
        while byte < 128 {
            table[byte as usize] = match byte {
                _ if is_plain_byte(byte) => ANYWHERE | IN_A_WORD,
                b'.' | b'@' | b'/' | b'+' | b'=' => IN_A_WORD,
                _ => 0,
            };
            byte += 1;
        }
        table
    };
    let needed = match id {
        b"NULL" | [b'-', b'-', ..] => return false,
        [b'A'..=b'Z' | b'a'..=b'z', ..] => IN_A_WORD,
        _ => ANYWHERE,
    };
    id.iter().fold(needed, |all, &byte| all & HARMLESS[byte as usize]) != 0
}

/// Whether these are whole lines, none empty, each of which [`is_plain`]. It may say no to be quick.
pub fn is_plain_run(run: &[u8]) -> bool {
    let [first, .., b'\n'] = *run else { return false };
    // No early exit, so that the compiler uses vector instructions.
    let plain = run.iter().zip(&run[1..]).fold(is_plain_byte(first), |plain, (&before, &byte)| {
        let doubled = (before == byte) & ((byte == b'\n') | (byte == b'-'));
        plain & (is_plain_byte(byte) | (byte == b'\n')) & !doubled
    });
    plain && memchr::memmem::find(run, b"NULL\n").is_none()
}

#[inline]
const fn is_plain_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_') | (byte == b':')
}

fn value(id: &[u8]) -> Result<(), Doubt> {
    let text = str::from_utf8(id).map_err(|_| Doubt::Encoding)?;
    for c in text.chars().filter(|c| !matches!(c, ' '..='~' | '\t')) {
        match c {
            '\r' => return Err(Doubt::CarriageReturn),
            // UTF-16 without its mark, and what a decoder leaves of a damaged character.
            '\0' | char::REPLACEMENT_CHARACTER => return Err(Doubt::Encoding),
            '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'
            | '\u{feff}' => {
                return Err(Doubt::Invisible);
            }
            '\u{2018}' | '\u{201c}' if text.starts_with(c) => return Err(Doubt::Quoted),
            _ if c.is_control() => return Err(Doubt::Invisible),
            _ => {}
        }
    }
    match id {
        b"NULL" | b"\\N" | b"#N/A" => Err(Doubt::Null),
        // The two ways to make a spreadsheet keep a number as text.
        [b'\'', ..] | [b'=', b'"', ..] => Err(Doubt::Quoted),
        _ if is_frame(id) => Err(Doubt::Frame),
        _ if is_bytea(text) => Err(Doubt::Bytea),
        _ if has_replaced_character(text) => Err(Doubt::Replaced),
        _ if is_reformatted(text) => Err(Doubt::Reformatted),
        _ => Ok(()),
    }
}

fn is_bytea(text: &str) -> bool {
    let digits = text.strip_prefix("\\\\x").or(text.strip_prefix("\\x"));
    digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Any `?` but the one that starts the query of a URL.
fn has_replaced_character(text: &str) -> bool {
    text.split_once('?').is_some_and(|(_, rest)| rest.contains('?') || !rest.contains('='))
}

fn is_column_name(text: &[u8]) -> bool {
    let name = text.to_ascii_lowercase();
    matches!(&name[..], b"id" | b"ids" | b"uuid" | b"guid" | b"?column?")
        || name.ends_with(b"_id")
        || name.ends_with(b"_uuid")
}

/// The rules and footers of psql and mysql: `----+---`, `+----+`, `-[ RECORD 1 ]`, `(3 rows)`.
pub fn is_frame(text: &[u8]) -> bool {
    match text {
        [b'-' | b'+', b'-', ..] => text.iter().all(|byte| b"-+".contains(byte)),
        [b'(', b'0'..=b'9', ..] => text.ends_with(b" rows)") || text.ends_with(b" row)"),
        _ => text.starts_with(b"-[ RECORD "),
    }
}

/// `1.23E+11`, `42.0` and `1,234,567`, in any country's punctuation.
fn is_reformatted(text: &str) -> bool {
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let Some(mark) = rest.chars().next().filter(|_| !whole.is_empty()) else { return false };
    let after = &rest[mark.len_utf8()..];
    match mark {
        // With no sign and no point, `1e10` is as likely to be hexadecimal.
        'E' | 'e' => after.strip_prefix('+').is_some_and(digits),
        '.' | ',' if !after.is_empty() && after.bytes().all(|byte| byte == b'0') => true,
        '.' | ',' if after.contains(['E', 'e']) => {
            after.split_once(['E', 'e']).is_some_and(|(fraction, power)| {
                whole.len() == 1 && digits(fraction) && digits(power.trim_start_matches('+'))
            })
        }
        '.' if text.parse::<std::net::Ipv4Addr>().is_ok() => false,
        '.' | ',' | '\'' | ' ' | '\u{a0}' | '\u{2019}' | '\u{202f}' => {
            let groups = after.strip_suffix(".00").or(after.strip_suffix(",00")).unwrap_or(after);
            whole.len() <= 3 && groups.split(mark).all(|group| group.len() == 3 && digits(group))
        }
        _ => false,
    }
}
