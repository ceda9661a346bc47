//! Writes chunks that no release would, with checksums and stamps that pass. It follows the
//! description of the format in the core's `filter::stored`, and shares no code with it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The position at which a dump ends.
pub const END: u64 = (1 << 33) - 1;

/// Appends the checksum.
pub fn seal(body: &[u8]) -> Vec<u8> {
    [body, &crc32fast::hash(body).to_le_bytes()].concat()
}

/// A chunk without its checksum.
pub fn body(chunk: &[u8]) -> &[u8] {
    &chunk[..chunk.len() - 4]
}

pub fn payload(chunk: &[u8]) -> &[u8] {
    &body(chunk)[25..]
}

/// A chunk of the dump that starts with `header`.
pub fn chunk(header: &[u8], from: u64, to: u64, payload: &[u8]) -> Vec<u8> {
    let words = [stamp(header).unwrap_or(0), from, to].map(u64::to_le_bytes);
    seal(&[&[2], words.as_flattened(), payload].concat())
}

pub fn section(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn stamp(header: &[u8]) -> Option<u64> {
    let (mut stamp, mut at) = (0, 8);
    for _ in 0..*header.get(7)? {
        let generation = header.get(at..at + 20)?;
        let named = [&generation[..8], &generation[18..], &[0; 6]].concat();
        stamp = xxh3_64_with_seed(&named, stamp);
        at += 20 + 23 * usize::from(u16::from_le_bytes([generation[18], generation[19]]));
    }
    Some(stamp)
}

/// The header of a scaling filter whose layers have these numbers of lines.
pub fn header(layers: &[u32]) -> Vec<u8> {
    let mut out = vec![1, 1, 0, 0, 0, 0, 0, 1];
    out.extend([7_u64.to_le_bytes(), 0.01_f64.to_le_bytes()].as_flattened());
    out.extend([2, layers.len() as u16].map(u16::to_le_bytes).as_flattened());
    for lines in layers {
        out.extend([&[0], &100_u64.to_le_bytes()[..], &lines.to_le_bytes(), &[1, 7]].concat());
        out.extend(0_u64.to_le_bytes());
    }
    out
}
