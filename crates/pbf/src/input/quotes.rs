//! Finds the quotes that a CSV parser forgives: it reads `"12"3` as `123`.

/// The fields of a line in which text follows the closing quote, counted from the line's start.
/// The line may start inside quotes.
pub fn overrun_fields(line: &[u8], delimiter: u8, starts_quoted: bool) -> Vec<usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum At {
        Start,
        Bare,
        Quoted,
        /// Just after a quote inside quotes, which closes them unless another follows.
        Quote,
        Closed,
    }
    let mut overrun = Vec::new();
    if memchr::memchr(b'"', line).is_none() {
        return overrun;
    }
    let (mut field, mut at) = (0, if starts_quoted { At::Quoted } else { At::Start });
    for &byte in line {
        at = match (at, byte) {
            (At::Quoted, b'"') => At::Quote,
            (At::Quoted, _) | (At::Start | At::Quote, b'"') => At::Quoted,
            _ if byte == delimiter => {
                field += 1;
                At::Start
            }
            (At::Quote | At::Closed, b' ') => At::Closed,
            (At::Quote | At::Closed, _) => {
                overrun.push(field);
                At::Bare
            }
            (At::Start | At::Bare, _) => At::Bare,
        };
    }
    overrun
}
