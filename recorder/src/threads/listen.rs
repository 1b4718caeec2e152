//! The recorder's listening thread.
//!
//! A process that is about to exit or exec asks for a flush, so that the recorder looks at its
//! pages while it still has them. It asks through a futex in the recording's header, and the
//! sampling thread sleeps in `poll`, so this thread passes the request on through a socket.
//!
//! It also keeps the heartbeat, by which other processes tell that the recorder is alive.

use crate::recording::LiveRecording;
use memprof_sampler::sys;
use memprof_trace::log::header::HeaderField;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

/// A socket that becomes readable whenever a process asks for a flush.
pub(super) struct FlushAlarm(UnixStream);

impl FlushAlarm {
    /// Starts the listening thread, which runs until this process ends.
    pub fn start(recording: &LiveRecording) -> io::Result<FlushAlarm> {
        let (writing_end, reading_end) = UnixStream::pair()?;
        reading_end.set_nonblocking(true)?;

        let recording = recording.clone();
        std::thread::Builder::new().spawn(move || listen(&recording, writing_end))?;
        Ok(FlushAlarm(reading_end))
    }

    /// Returns the descriptor to poll.
    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Takes up one more of the process's descriptors, until the result is dropped.
    pub fn copy_descriptor(&self) -> io::Result<UnixStream> {
        self.0.try_clone()
    }

    /// Reads away the requests that have come, so that the next poll sleeps.
    pub fn reset(&mut self) {
        if let Err(error) = self.0.read(&mut [0; 256])
            && error.kind() != ErrorKind::WouldBlock
        {
            log::debug!("cannot read the requests for a flush: {error}");
        }
    }
}

fn listen(recording: &LiveRecording, mut alarm: UnixStream) {
    let header = recording.header();
    let shared_log = recording.shared_log();
    let mut seen = 0;
    loop {
        shared_log.wait(HeaderField::FlushesWanted, seen, HEARTBEAT_INTERVAL);
        header.set(HeaderField::Heartbeat, sys::now().0);

        let wanted = header.get(HeaderField::FlushesWanted);
        if wanted == seen {
            continue;
        }
        seen = wanted;
        // This fails once the sampling thread has ended, and there is then nothing to flush.
        if let Err(error) = alarm.write_all(&[0]) {
            log::debug!("cannot pass on a request for a flush: {error}");
        }
    }
}
