//! Reads the tables through which the loader binds a loaded module's symbols.
//!
//! `dlsym` would do some of this, but it takes a lock, and allocates when it fails.

use super::elf::LoadedElf;
use object::NativeEndian;
use object::elf::{
    DT_GNU_HASH, DT_JMPREL, DT_NULL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_STRTAB,
    DT_SYMTAB, Dyn64, Rela64, SHN_UNDEF, Sym64, gnu_hash,
};
use object::pod::{Pod, slice_from_bytes};

/// An entry of a module's table of symbols.
pub type Symbol = Sym64<NativeEndian>;

impl LoadedElf {
    /// Returns the module's own definition of a symbol that it exports.
    pub fn exported(self, name: &str) -> Option<&'static Symbol> {
        let symbols: &[Symbol] = self.table(DT_SYMTAB)?;
        let strings: &[u8] = self.table(DT_STRTAB)?;
        let is_it = |symbol: &&Symbol| {
            let text = strings.get(symbol.st_name.get(NativeEndian) as usize..);
            let rest = text.and_then(|text| text.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.starts_with(&[0]))
                && symbol.st_shndx.get(NativeEndian) != SHN_UNDEF
        };
        self.with_same_hash(name)?
            .filter_map(|index| symbols.get(index))
            .find(is_it)
    }

    /// Returns where a symbol of this module is.
    pub fn address_of(self, symbol: &Symbol) -> u64 {
        self.bias.wrapping_add(symbol.st_value.get(NativeEndian))
    }

    /// Returns the address of each word that the loader fills by a symbol's name.
    pub fn bound_words(self) -> impl Iterator<Item = u64> {
        let list = |table, size| {
            let all: &[Rela64<NativeEndian>] = self.table(table)?;
            all.get(..self.value(size)? as usize / size_of::<Rela64<NativeEndian>>())
        };
        // Those that need no symbol come first, and there may be a million of them.
        let nameless = self.value(DT_RELACOUNT).unwrap_or(0) as usize;
        let of_data = list(DT_RELA, DT_RELASZ).and_then(|all| all.get(nameless..));
        let of_calls = list(DT_JMPREL, DT_PLTRELSZ);

        let relocations = of_data.into_iter().chain(of_calls).flatten();
        relocations
            .filter(|relocation| relocation.r_sym(NativeEndian, false) != 0)
            .map(move |relocation| {
                self.bias
                    .wrapping_add(relocation.r_offset.get(NativeEndian))
            })
    }

    /// Returns the positions of the symbols that may have this name.
    ///
    /// The table has a header, a filter, the first symbol of each bucket, and then each symbol's
    /// hash, whose lowest bit marks the last of a bucket.
    fn with_same_hash(self, name: &str) -> Option<impl Iterator<Item = usize>> {
        let words: &[u32] = self.table(DT_GNU_HASH)?;
        let (&[bucket_count, first_hashed, filter_size, _], rest) = words.split_first_chunk()?;
        let (buckets, hashes) = rest
            .get(2 * filter_size as usize..)?
            .split_at_checked(bucket_count as usize)?;

        let hash = gnu_hash(name.as_bytes());
        let first = *buckets.get(hash.checked_rem(bucket_count)? as usize)?;
        let chain = hashes.get(first.checked_sub(first_hashed)? as usize..)?;
        let length = chain.iter().position(|hash| hash & 1 != 0)? + 1;
        Some((first as usize..).take(length))
    }

    /// Returns the value of an entry of the dynamic section.
    fn value(self, tag: u32) -> Option<u64> {
        let entries: &[Dyn64<NativeEndian>] = self.values_from(self.dynamic_section()?)?;
        let tag_of = |entry: &Dyn64<NativeEndian>| entry.d_tag.get(NativeEndian);
        let mut listed = entries
            .iter()
            .take_while(|entry| tag_of(entry) != u64::from(DT_NULL));
        let entry = listed.find(|entry| tag_of(entry) == u64::from(tag))?;
        Some(entry.d_val.get(NativeEndian))
    }

    /// Returns a table, and whatever follows it in its segment.
    fn table<T: Pod>(self, tag: u32) -> Option<&'static [T]> {
        // The loader adds the bias to such an entry, unless the section cannot be written.
        let address = self.value(tag)?;
        self.values_from(address)
            .or_else(|| self.values_from(address.wrapping_add(self.bias)))
    }

    fn values_from<T: Pod>(self, address: u64) -> Option<&'static [T]> {
        let segment = self.loaded_segment_at(address)?;
        let bytes = segment.get((address - segment.as_ptr() as u64) as usize..)?;
        let (values, _) = slice_from_bytes(bytes, bytes.len() / size_of::<T>()).ok()?;
        Some(values)
    }
}
