//! Puts a thread's frames of Python into its native stack, in place of the interpreter's own.

use super::hash::mix;
use super::interpreter::{self, Interpreter};
use super::python::{self, PythonFrame};
use crate::log::writer::ChunkWriter;
use crate::runtime::text::PATH_BYTES;
use memprof_trace::log::MAX_STACK_DEPTH;
use memprof_trace::log::event::{INTERPRETED_FRAME, RareEvent};

const FUNCTION_NAME_BYTES: usize = 256;

/// Returns a hash of this thread's frames of Python, unless it has none.
pub fn hash_of_frames() -> Option<u64> {
    python::frames().map(|frame| frame.quick_hash()).reduce(mix)
}

/// Tells the user, once, if reading the frames has had to be given up.
pub fn warn_if_given_up(writer: &mut ChunkWriter) {
    if python::take_nonsense() {
        interpreter::warn_of_unknown(None, writer);
    }
}

/// Returns the whole stack in `buffer`, innermost first, and logs what its lines of Python are.
pub fn merge<'a>(
    native: &[u64],
    buffer: &'a mut [u64; MAX_STACK_DEPTH],
    writer: &mut ChunkWriter,
) -> &'a [u64] {
    let (inner, outer) = match interpreter::current() {
        Some(interpreter) => around_python(native, interpreter),
        None => (native, &[][..]),
    };
    let inner = inner
        .iter()
        .take(MAX_STACK_DEPTH - python::MOST_FRAMES)
        .copied();
    let in_python = python::frames().map(|frame| log_line(&frame, writer));

    let mut depth = 0;
    for (place, frame) in buffer
        .iter_mut()
        .zip(inner.chain(in_python).chain(outer.iter().copied()))
    {
        *place = frame;
        depth += 1;
    }
    buffer.get(..depth).unwrap_or_default()
}

/// Returns the native frames that Python has called, and those that have called Python.
fn around_python<'a>(native: &'a [u64], interpreter: &Interpreter) -> (&'a [u64], &'a [u64]) {
    let is_evaluator = |frame: &u64| interpreter.evaluator.contains(frame);
    let inner = native.split(is_evaluator).next().unwrap_or(native);
    if inner.len() == native.len() {
        return (native, &[]);
    }
    let outer = native.rsplit(is_evaluator).next().unwrap_or_default();

    // The interpreter's way into an extension changes as it tunes a line, which is still one line.
    let entry = inner
        .iter()
        .rposition(|frame| !interpreter.module.contains(frame));
    let called = entry.and_then(|entry| inner.get(..=entry));
    (called.unwrap_or(inner), outer)
}

/// Returns the key by which a stack has this frame.
// It is kept out of line so that its callers' frames hold no path.
#[inline(never)]
fn log_line(frame: &PythonFrame, writer: &mut ChunkWriter) -> u64 {
    let line = frame.line();
    let key = mix(frame.names_hash(), line.into()) | INTERPRETED_FRAME;
    writer.log(&RareEvent::InterpretedLine {
        key,
        function: frame.function.to_utf8::<FUNCTION_NAME_BYTES>().bytes(),
        file: frame.file.to_utf8::<PATH_BYTES>().bytes(),
        line,
    });
    key
}
