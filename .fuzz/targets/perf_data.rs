#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(memprof_sampler::import::read(
    &[b"PERFILE2", bytes].concat()
)));
