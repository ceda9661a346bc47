//! The blob of `PBF.LOAD ... LINES`, against a reader that takes one byte at a time.

pub fn seeds() -> Vec<Vec<u8>> {
    let long = "0123456789".repeat(20) + "\r\n";
    let many = "12\r\n3\n\n45\n".repeat(40);
    ["1\n2\n3\n", "a\r\n\r\n\nb\r\r\nc\r", "\n", " x \0\n\u{feff}y", &long, &many]
        .map(Vec::from)
        .into()
}

/// Says whether the blob holds an item.
pub fn check(blob: &[u8]) -> bool {
    let mut expected = vec![Vec::new()];
    for &byte in blob {
        let line = expected.last_mut().expect("a line is open");
        if byte == b'\n' {
            line.pop_if(|last| *last == b'\r');
            expected.push(Vec::new());
        } else {
            line.push(byte);
        }
    }
    expected.retain(|line| !line.is_empty());
    assert_eq!(cacheguard_core::protocol::lines(blob).collect::<Vec<_>>(), expected);
    !expected.is_empty()
}
