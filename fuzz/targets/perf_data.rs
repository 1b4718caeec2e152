#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = memprof_sampler::import::read(&[b"PERFILE2", bytes].concat()));
