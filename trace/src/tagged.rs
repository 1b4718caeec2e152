//! How the format grows without a new version.
//!
//! Stored types are CBOR, and each field and variant has a number that is never reused.
//!
//! - **A new field** takes the next number. It must be an `Option` or be marked `#[cbor(default)]`,
//!   because older recordings lack it. Older readers skip it. An `Option` that holds an enum is
//!   read with [`or_default`], because minicbor's own skipping of a later variant loses its place.
//! - **A new variant** takes the next number. An older reader fails to decode it, and the functions
//!   here confine that failure: to one item of a list, or to one field that has a safe default.
//! - Records that number things, such as stacks and origins, must never be skipped, or all later
//!   numbers would shift. Each enum inside them is therefore read with [`or_default`].
//! - A joined sample is packed for speed, and `joined/sample_row.rs` says how it grows.

use minicbor::decode::{Decode, Decoder, Error};

/// Decodes one value, or skips it and returns `None` if it holds a variant that is not known.
#[inline]
fn if_known<'a, C, T: Decode<'a, C>>(
    decoder: &mut Decoder<'a>,
    context: &mut C,
) -> Result<Option<T>, Error> {
    let start = decoder.position();
    match T::decode(decoder, context) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_unknown_variant() => {
            decoder.set_position(start);
            decoder.skip()?;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Decodes a value, and gives the type's default in place of one that is not known.
#[inline]
pub fn or_default<'a, C, T: Decode<'a, C> + Default>(
    decoder: &mut Decoder<'a>,
    context: &mut C,
) -> Result<T, Error> {
    Ok(if_known(decoder, context)?.unwrap_or_default())
}

/// Decodes a list, and leaves out the items that are not known.
pub fn known_items<'a, C, T: Decode<'a, C>>(
    decoder: &mut Decoder<'a>,
    context: &mut C,
) -> Result<Vec<T>, Error> {
    /// A damaged length must not reserve more memory than this many items take.
    const MOST_RESERVED: u64 = 1 << 15;

    let Some(length) = decoder.array()? else {
        return Err(Error::message("a list has no length"));
    };
    let mut items = Vec::with_capacity(length.min(MOST_RESERVED) as usize);
    for _ in 0..length {
        if let Some(item) = if_known(decoder, context)? {
            items.push(item);
        }
    }
    Ok(items)
}
