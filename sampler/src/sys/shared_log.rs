//! The recorder's view of the log: its header and signal ring, shared with the profiled processes.

use super::mapping::Mapping;
use memprof_trace::arch::{CLOCK_SOURCES_PATH, TSC_SHIFT, tsc_is_trustworthy};
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::log::header::{HEADER_WORDS, HeaderCopy, HeaderField, LogHeader, NewLog};
use memprof_trace::log::signal_ring::{self, SignalRing};
use memprof_trace::log::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use memprof_trace::{ClockPoint, RecordingError, Result, Ticks};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

pub struct SharedLog {
    file: File,
    mapping: Mapping,
}

impl SharedLog {
    /// Makes a recording's folder and its log. Fails with `AlreadyExists` if there is a recording there.
    pub fn create(folder: &Path, min_size: u64) -> io::Result<SharedLog> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let path = folder.join(LIFETIMES);
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        Self::initialise(file, min_size).inspect_err(|_| {
            _ = std::fs::remove_file(&path);
            _ = std::fs::remove_dir(folder);
        })
    }

    fn initialise(file: File, min_size: u64) -> io::Result<SharedLog> {
        let sizes = std::iter::successors(
            Some(MAX_LOG_BYTES.min(super::process::file_size_limit())),
            |bytes| Some(bytes / 2),
        );
        let fits = sizes
            .take_while(|bytes| bytes / CHUNK_BYTES as u64 > FIRST_CHUNK)
            .find(|&bytes| file.set_len(bytes).is_ok());
        let bytes =
            fits.ok_or_else(|| io::Error::other("the file size limit, ulimit -f, is too low"))?;
        file.write_all_at(&[0; HEADER_WORDS * 8], 0)?;
        let log = Self::map(file)?;
        let uses_tsc = tsc_is_trustworthy(
            &std::fs::read(&*CLOCK_SOURCES_PATH.to_string_lossy()).unwrap_or_default(),
        );
        let pid_namespace = crate::procfs::pid_namespace();
        log.header().initialise(&NewLog {
            bytes,
            uses_tsc,
            now: clock_point(uses_tsc),
            min_size,
            pid_namespace,
            machine: memprof_trace::machine::Machine::default(),
        });
        Ok(log)
    }

    pub fn open(folder: &Folder) -> Result<SharedLog> {
        let path = folder.file(LIFETIMES);
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .map_err(RecordingError::io(&path))?;
        HeaderCopy::read(&file, &path)?;
        Self::map(file).map_err(RecordingError::io(&path))
    }

    fn map(file: File) -> io::Result<SharedLog> {
        Ok(SharedLog {
            mapping: Mapping::new(&file, FIRST_CHUNK as usize * CHUNK_BYTES)?,
            file,
        })
    }

    pub fn header(&self) -> LogHeader<'_> {
        LogHeader(
            self.mapping
                .words()
                .first_chunk()
                .expect("the mapping starts with the header"),
        )
    }

    /// Gets the ring's disk space, so that a signal handler's write cannot fail.
    pub fn reserve_signal_ring(&self) -> io::Result<()> {
        self.file
            .write_all_at(&vec![0; signal_ring::BYTES], signal_ring::OFFSET as u64)
    }

    pub fn signal_ring(&self) -> SignalRing<'_> {
        let words = self.mapping.words()[signal_ring::OFFSET / 8..]
            .first_chunk()
            .expect("the mapping holds the ring");
        SignalRing {
            header: self.header(),
            words,
        }
    }

    pub fn clock_point(&self) -> ClockPoint {
        clock_point(self.header().get(HeaderField::UsesTsc) == 1)
    }

    pub fn recycle(&self, chunk: u64) {
        if self
            .file
            .write_all_at(&[0; 8], chunk * CHUNK_BYTES as u64)
            .is_ok()
        {
            self.header().give_chunk(chunk);
        }
    }

    /// Whether some process has the log mapped. This works even if the folder has been deleted.
    pub fn is_in_use(&self) -> bool {
        let attempt = self.file.try_lock();
        _ = self.file.unlock();
        matches!(attempt, Err(std::fs::TryLockError::WouldBlock))
    }

    pub fn is_deleted(&self) -> bool {
        self.file
            .metadata()
            .is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Cuts off the unused part, or every chunk. Not while any process [`Self::is_in_use`]: it would get SIGBUS.
    pub fn trim(&self, keep_chunks: bool) -> io::Result<()> {
        let used = if keep_chunks {
            self.header().get(HeaderField::NextChunk)
        } else {
            FIRST_CHUNK
        };
        self.header().set(HeaderField::CapacityChunks, used);
        self.header().set(HeaderField::NextChunk, used);
        self.file.set_len(if used == FIRST_CHUNK {
            HEADER_WORDS as u64 * 8
        } else {
            used * CHUNK_BYTES as u64
        })
    }

    /// Sleeps until the field is woken, unless it no longer holds `seen`.
    pub fn wait(&self, field: HeaderField, seen: u64, timeout: Duration) {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as i64,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        // SAFETY: the word and the timeout are valid for the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.header().word(field).as_ptr(),
                libc::FUTEX_WAIT,
                seen as u32,
                &timeout,
            )
        };
    }

    pub fn wake(&self, field: HeaderField) {
        // SAFETY: the word is valid for the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.header().word(field).as_ptr(),
                libc::FUTEX_WAKE,
                i32::MAX,
            )
        };
    }
}

fn clock_point(uses_tsc: bool) -> ClockPoint {
    // SAFETY: every x86-64 CPU has the instruction.
    let counter = || unsafe { core::arch::x86_64::_rdtsc() };
    // The tightest of a few tries is one that was not interrupted.
    let attempt = |_| {
        let (before, time, after) = (counter(), super::now(), counter());
        let ticks = if uses_tsc {
            before.midpoint(after) >> TSC_SHIFT
        } else {
            time.0
        };
        (
            after.wrapping_sub(before),
            ClockPoint {
                ticks: Ticks(ticks),
                time,
            },
        )
    };
    (0..3)
        .map(attempt)
        .min_by_key(|(spread, _)| *spread)
        .map(|(_, point)| point)
        .unwrap_or_default()
}
