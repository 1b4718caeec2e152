//! Tells the user, as the program exits, that its recording is incomplete. That is for the process
//! into which the library was preloaded by hand, since `memprof record` otherwise does it.
//!
//! Under a launcher, that process also waits for the recording to be closed.

use crate::log::{folder, handshake};
use crate::runtime::environment;
use crate::runtime::sys::{self, FileIdentity};
use crate::runtime::text::{MessageText, warn};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use memprof_settings as settings;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};
use std::sync::OnceLock;

/// What standard error was as the program started. It is set only during start-up, which one thread
/// runs, so nothing ever waits on it.
static STANDARD_ERROR: OnceLock<FileIdentity> = OnceLock::new();

/// A launcher has started this process, and may kill all that is left of it once it has gone.
static IS_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// Tells whether this process is the one to tell the user.
pub fn are_ours(header: LogHeader) -> bool {
    header.get(HeaderField::TellingPid) == u64::from(sys::pid())
}

/// Notes where the words are to go, if they are this process's to say.
pub fn prepare(header: LogHeader) {
    let is_inside_another =
        folder::created().is_some() && environment::bytes(settings::RECORDING).is_some();
    IS_LAUNCHED.store(folder::own_rank().is_some() || is_inside_another, Relaxed);
    if are_ours(header)
        && let Ok(identity) = sys::identity_of_descriptor(libc::STDERR_FILENO)
    {
        STANDARD_ERROR.get_or_init(|| identity);
    }
}

/// Says what is known to be missing. The recorder must have been asked for a flush.
// It is kept out of line so that its texts are off the stack while the exit is logged.
#[inline(never)]
pub fn say(header: LogHeader) {
    let has_lost_recorder =
        header.stage() == Stage::Recording && handshake::has_fallen_silent(header);
    let recorder_knows_of_loss = header.get(HeaderField::MessageTellsLoss) != 0;
    let lost_events = header.lost_events();
    // The recorder finishes early only if the recording has been deleted.
    let is_deleted = header.stage() == Stage::Finishing;
    if is_deleted || !(has_lost_recorder || recorder_knows_of_loss || lost_events.is_some()) {
        return;
    }
    // The program may have closed standard error, and opened a file of its own under that number.
    if sys::identity_of_descriptor(libc::STDERR_FILENO)
        .ok()
        .as_ref()
        != STANDARD_ERROR.get()
    {
        return;
    }
    // If nobody reads it any more, SIGPIPE would change how the program ends. The signal stays
    // blocked, since it would otherwise be delivered afterwards.
    let mask = sys::replace_signal_mask(sys::ALL_SIGNALS);
    sys::replace_signal_mask(mask | 1 << (libc::SIGPIPE - 1));

    if let Some(lost) = lost_events {
        warn(format_args!("the recording is incomplete: {lost}"));
    }
    if recorder_knows_of_loss {
        show_message(header);
    }
    if has_lost_recorder {
        warn(format_args!(
            "the recording is incomplete: the recorder has died or been stopped, so later accesses \
             are missing"
        ));
    }
}

/// Waits for the recorder to close the recording, if it may not outlive this process.
pub fn see_recording_closed(header: LogHeader) {
    if IS_LAUNCHED.load(Relaxed) && header.stage() == Stage::Recording {
        handshake::wait_for_close(header);
    }
}

/// Shows the message that has been left in the header, if there is one.
#[inline(never)]
pub fn show_message(header: LogHeader) {
    let mut message = MessageText::new();
    for byte in header.message_bytes() {
        message.push(&[byte]);
    }
    if !message.bytes().is_empty() {
        warn(format_args!("{message}"));
    }
}
