//! Sorts the records of a file by time, in bounded memory.
//!
//! Perf writes each CPU's records in turn, and with `--threads` to many files. They are gathered
//! into *runs*, each of which is sorted and put in a temporary file, and the runs are then merged.

use memprof_trace::Time;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

const RUN_BYTES: usize = 32 << 20;
/// A record is stored after its time, its event and its length, each of which is a word.
const PREFIX_WORDS: usize = 3;

/// One of the kernel's records.
#[derive(Default)]
pub struct StoredRecord {
    /// When it was written, or 0 if it does not say.
    pub time: Time,
    /// The index of its event in the file's list.
    pub event: usize,
    /// The record itself.
    pub bytes: Vec<u8>,
}

/// Takes records in any order.
pub struct RecordSorter {
    scratch: PathBuf,
    runs: Vec<Box<dyn BufRead>>,
    /// The records since the last run, in their stored form.
    unsorted: Vec<u8>,
    places: Vec<(Time, Range<usize>)>,
}

impl RecordSorter {
    /// Returns one whose temporary files go in `scratch`.
    pub fn new(scratch: &Path) -> RecordSorter {
        RecordSorter {
            scratch: scratch.to_owned(),
            runs: Vec::new(),
            unsorted: Vec::new(),
            places: Vec::new(),
        }
    }

    /// Adds a record. Those with the same time keep their order.
    pub fn add(&mut self, time: Time, event: usize, bytes: &[u8]) -> io::Result<()> {
        let start = self.unsorted.len();
        for word in [time.0, event as u64, bytes.len() as u64] {
            self.unsorted.extend(word.to_ne_bytes());
        }
        self.unsorted.extend(bytes);
        self.places.push((time, start..self.unsorted.len()));

        if self.unsorted.len() >= RUN_BYTES {
            let mut writer = BufWriter::new(tempfile::tempfile_in(&self.scratch)?);
            self.write_run(&mut writer)?;
            let mut file = writer.into_inner()?;
            file.rewind()?;
            self.runs.push(Box::new(BufReader::new(file)));
        }
        Ok(())
    }

    fn write_run(&mut self, run: &mut impl Write) -> io::Result<()> {
        self.places.sort_by_key(|(time, _)| *time);
        for (_, place) in self.places.drain(..) {
            run.write_all(&self.unsorted[place])?;
        }
        self.unsorted.clear();
        Ok(())
    }

    /// Returns the records in order.
    pub fn finish(mut self) -> io::Result<SortedRecords> {
        let mut last_run = Vec::with_capacity(self.unsorted.len());
        self.write_run(&mut last_run)?;
        self.runs.push(Box::new(Cursor::new(last_run)));

        let mut sorted = SortedRecords {
            heads: self.runs.iter().map(|_| StoredRecord::default()).collect(),
            runs: self.runs,
            order: BinaryHeap::new(),
        };
        for run in 0..sorted.runs.len() {
            sorted.read_head(run)?;
        }
        Ok(sorted)
    }
}

/// Gives records in the order of their times.
pub struct SortedRecords {
    runs: Vec<Box<dyn BufRead>>,
    /// The next record of each run.
    heads: Vec<StoredRecord>,
    /// The runs that have one, by its time.
    order: BinaryHeap<Reverse<(Time, usize)>>,
}

impl SortedRecords {
    /// Takes the earliest record that is left.
    pub fn take(&mut self) -> io::Result<Option<StoredRecord>> {
        let Some(Reverse((_, run))) = self.order.pop() else {
            return Ok(None);
        };
        let record = std::mem::take(&mut self.heads[run]);
        self.read_head(run)?;
        Ok(Some(record))
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        let reader = &mut self.runs[run];
        if reader.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut prefix = [[0; size_of::<u64>()]; PREFIX_WORDS];
        reader.read_exact(prefix.as_flattened_mut())?;
        let [time, event, length] = prefix.map(u64::from_ne_bytes);
        let mut bytes = vec![0; length as usize];
        reader.read_exact(&mut bytes)?;

        self.order.push(Reverse((Time(time), run)));
        self.heads[run] = StoredRecord {
            time: Time(time),
            event: event as usize,
            bytes,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_several_runs_come_by_time_and_then_as_they_were_added() {
        let scratch = tempfile::tempdir().unwrap();
        let mut sorter = RecordSorter::new(scratch.path());
        let mut expected = Vec::new();
        for index in 0..2500 {
            let time = Time(index as u64 * 7919 % 100);
            sorter.add(time, index, &[index as u8; 30_000]).unwrap();
            expected.push((time, index));
        }
        assert_eq!(sorter.runs.len(), 2);
        expected.sort_unstable();

        let mut sorted = sorter.finish().unwrap();
        for (time, index) in expected {
            let record = sorted.take().unwrap().unwrap();
            assert_eq!((record.time, record.event), (time, index));
            assert_eq!(record.bytes, [index as u8; 30_000]);
        }
        assert!(sorted.take().unwrap().is_none());
    }
}
