//! The reasons for which a `perf.data` file cannot be imported.

/// Why a file cannot be imported. Each message follows the file's name, and says what to do.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// The file does not start as a `perf.data` file does.
    #[error(
        "it is not a perf.data file; make one with `perf mem record -k mono --sample-cpu -- ./app`"
    )]
    NotPerfData,
    /// The file has its numbers in the other byte order.
    #[error("it was recorded on a big-endian machine, which memprof does not support")]
    BigEndian,
    /// Too little of the file can be read. The text says what is missing.
    #[error("it is damaged ({0}); copy it again, or record again")]
    Damaged(&'static str),
    /// The file is one of those that `perf record --threads` writes, and the rest were not given.
    #[error("it is part of what `perf record --threads` wrote; name the folder that it is in")]
    PartOfFolder,
    /// The file cannot be read, or a temporary one cannot be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file was recorded without the addresses of data.
    #[error(
        "none of its {samples} samples has a data address; \
         record with `perf mem record -k mono --sample-cpu -- ./app`, or add -d to `perf record`"
    )]
    NoDataAddresses {
        /// The number of samples that it has.
        samples: u64,
    },
}
