//! Runs the checks of the property tests under libFuzzer.


/// Makes a fuzz target of one file in `testkit::parsers`.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        use testkit::parsers::$name::{check, seeds};
        libfuzzer_sys::fuzz_target!(init: $crate::plant(seeds()), |input: &[u8]| {
            check(input);
        });
    };
}

/// Writes the seeds to the folder `FUZZ_CORPUS`, before libFuzzer reads it.
pub fn plant(seeds: Vec<Vec<u8>>) {
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (index, seed) in seeds.iter().enumerate() {
        let path = std::path::Path::new(&corpus).join(format!("seed-{index}"));
        std::fs::write(path, seed).expect("the corpus can be written");
    }
}
