#![no_main]
cacheguard_fuzz::target!(lines);
