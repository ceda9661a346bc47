//! Users' bytes in our own texts.

/// A user's bytes as a short line of printable text.
pub fn quoted(bytes: &[u8]) -> String {
    let shown = bytes.get(..100).unwrap_or(bytes);
    format!("'{}{}'", shown.escape_ascii(), if shown.len() < bytes.len() { "..." } else { "" })
}
