//! A stored filter's header and settings. An input is the first chunk's payload; the lines that it
//! asks for are supplied, so that every header that passes ends as a filter in use.

use super::{chunks, forge};
use cacheguard_core::filter::Generation;
use cacheguard_core::filter::stored::{Chunk, Progress};
use cacheguard_core::guard::Guarded;

pub fn seeds() -> Vec<Vec<u8>> {
    let header = |sample: &Guarded| {
        forge::payload(&sample.dump().chunks().next().expect("a first chunk").1).to_vec()
    };
    chunks::samples().iter().map(header).collect()
}

/// Says whether the header was accepted.
pub fn check(header: &[u8]) -> bool {
    let first = forge::chunk(header, 0, 1, header);
    let Ok(mut restore) = chunks::start(&first) else { return false };
    let again = restore.dump().chunks().next().expect("a first chunk").1;
    let dropped = header.strip_prefix(forge::payload(&again)).expect("a header has one spelling");
    assert!(dropped.first().is_none_or(|&tag| tag >= 128), "only optional sections are dropped");

    let len: u64 = restore.layout().generations().map(Generation::line_bytes).sum();
    let mut push = |from, to, payload: &[u8]| {
        Chunk::parse(&forge::chunk(header, from, to, payload)).and_then(|chunk| restore.push(chunk))
    };
    if len > 0 {
        assert_eq!(push(1, forge::END, &vec![0x11; len as usize]), Ok(Progress::Complete));
    } else {
        // Only exact sets have no lines: the deletions and each set's pages are left empty.
        let mut parts = (0..3).map(|part| 1 + (part << 24));
        let is_complete = |from| {
            push(from, forge::END, &[]).or_else(|_| push(from, from + (1 << 24), &[]))
                == Ok(Progress::Complete)
        };
        assert!(parts.any(is_complete));
    }
    Guarded::restored(restore).map(chunks::exercise).is_ok()
}
