#![no_main]

use memprof_trace::Time;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = [b"PERFILE2", bytes].concat();
    if let Ok(mut imported) = memprof_sampler::import::read_bytes(&file) {
        drop(imported.records.take_until(Time(u64::MAX), usize::MAX));
    }
});
