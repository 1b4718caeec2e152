//! The little that the emulator knows of a thread's memory: the copy of the stack that came with
//! the sample, the words below it that can be deduced, and what emulated instructions have stored.

use super::width::{WORD_BYTES, zero_extend};

/// The known contents of memory. Every other byte is unknown.
#[derive(Clone)]
pub struct KnownMemory<'a> {
    /// The address of the first byte of `stack`.
    stack_start: u64,
    stack: &'a [u8],
    /// The address and value of each word that was not copied, but is known to have been there.
    deduced: Vec<(u64, u64)>,
    /// The stores so far, oldest first.
    stores: Vec<EmulatedStore>,
}

#[derive(Clone, Copy)]
struct EmulatedStore {
    address: u64,
    bytes: u64,
    value: Option<u64>,
}

impl EmulatedStore {
    /// A store whose address is unknown may have changed anything.
    const ANYWHERE: EmulatedStore = EmulatedStore {
        address: 0,
        bytes: u64::MAX,
        value: None,
    };

    fn overlaps(&self, address: u64, bytes: usize) -> bool {
        self.address < address.saturating_add(bytes as u64)
            && address < self.address.saturating_add(self.bytes)
    }
}

impl<'a> KnownMemory<'a> {
    /// Starts with `stack`, which is a copy of the memory from `stack_start` upward.
    pub fn new(stack_start: u64, stack: &'a [u8]) -> KnownMemory<'a> {
        KnownMemory {
            stack_start,
            stack,
            deduced: Vec::new(),
            stores: Vec::new(),
        }
    }

    /// Returns the integer of this width at `address`, if it is known.
    pub fn load(&self, address: u64, bytes: usize) -> Option<u64> {
        let mut latest_first = self.stores.iter().rev();
        let Some(store) = latest_first.find(|store| store.overlaps(address, bytes)) else {
            return self.load_from_stack(address, bytes);
        };

        if store.address != address || store.bytes < bytes as u64 {
            return None;
        }
        Some(zero_extend(store.value?, bytes))
    }

    fn load_from_stack(&self, address: u64, bytes: usize) -> Option<u64> {
        if let Some(&(_, word)) = self.deduced.iter().find(|(start, _)| *start == address) {
            return (bytes <= WORD_BYTES).then(|| zero_extend(word, bytes));
        }
        let offset = address.checked_sub(self.stack_start)? as usize;
        let copied = self.stack.get(offset..)?.get(..bytes)?;

        let mut word = [0; WORD_BYTES];
        word.get_mut(..bytes)?.copy_from_slice(copied);
        Some(u64::from_le_bytes(word))
    }

    /// Notes the value that a word had when the sample was taken.
    pub fn deduce(&mut self, address: u64, word: u64) {
        self.deduced.push((address, word));
    }

    /// Notes a store, whose address and value may each be unknown.
    pub fn store(&mut self, address: Option<u64>, bytes: usize, value: Option<u64>) {
        let store = match address {
            Some(address) => EmulatedStore {
                address,
                bytes: bytes as u64,
                value,
            },
            None => EmulatedStore::ANYWHERE,
        };
        self.stores.push(store);
    }

    /// Makes all of memory unknown, if anything has been stored.
    pub fn forget_all_if_stored_to(&mut self) {
        if !self.stores.is_empty() {
            self.stack = &[];
            self.deduced.clear();
            self.stores.clear();
        }
    }
}
