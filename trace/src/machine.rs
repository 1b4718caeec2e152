//! The facts about a machine that a reader needs in order to make sense of its addresses and times.

use crate::Address;
use std::ops::Range;

/// The machine on which a recording was made.
///
/// The default is what holds for a recording that does not say: x86-64, with pages of 4 KiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// The size of its ordinary pages.
    pub page_size: PageSize,
    /// Its instruction set.
    pub architecture: Architecture,
    /// The boot during which the recording was made, if the kernel would say.
    pub boot_id: Option<BootId>,
}

/// The size of an ordinary page, which is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageSize {
    power: u32,
}

impl Default for PageSize {
    fn default() -> PageSize {
        PageSize::FOUR_KIB
    }
}

impl PageSize {
    /// The smallest size that Linux uses, and the only one on x86-64.
    pub const FOUR_KIB: PageSize = PageSize { power: 12 };
    const LARGEST_BYTES: u64 = 256 << 10;

    /// Returns `None` for a size that Linux does not use on any machine.
    pub fn from_bytes(bytes: u64) -> Option<PageSize> {
        let is_in_range = (Self::FOUR_KIB.bytes()..=Self::LARGEST_BYTES).contains(&bytes);
        if !is_in_range || !bytes.is_power_of_two() {
            return None;
        }
        Some(PageSize {
            power: bytes.ilog2(),
        })
    }

    /// Returns the size in bytes.
    pub const fn bytes(self) -> u64 {
        1 << self.power
    }

    /// Returns how many pages make one transparent huge page: as many as one page of eight-byte
    /// table entries maps.
    pub fn pages_in_a_huge_page(self) -> u64 {
        self.bytes() / 8
    }

    /// Returns the size in bytes of one transparent huge page.
    pub fn huge_page_bytes(self) -> u64 {
        self.bytes() * self.pages_in_a_huge_page()
    }

    /// Returns the number of the page that holds `address`.
    pub fn page_of(self, address: Address) -> u64 {
        address.0 >> self.power
    }

    /// Returns the numbers of the pages that hold any part of a range of addresses.
    pub fn pages_of(self, addresses: &Range<u64>) -> Range<u64> {
        addresses.start >> self.power..addresses.end.div_ceil(self.bytes())
    }
}

/// An instruction set, by the number that ELF files use for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(pub u16);

impl Architecture {
    /// The 64-bit processors of Intel and AMD.
    pub const X86_64: Architecture = Architecture(62);
}

impl Default for Architecture {
    fn default() -> Architecture {
        Architecture::X86_64
    }
}

/// The random number that the kernel draws at each boot. Pids and times from two boots, or from
/// two hosts, have nothing to do with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootId(pub u128);

impl BootId {
    /// The file in which the kernel gives it.
    pub const PATH: &std::ffi::CStr = c"/proc/sys/kernel/random/boot_id";

    /// Reads the text of [`Self::PATH`], without allocating.
    pub fn parse(text: &[u8]) -> Option<BootId> {
        let mut value: u128 = 0;
        let mut digits = 0;
        for &byte in text.trim_ascii().iter().filter(|&&byte| byte != b'-') {
            value = value << 4 | u128::from(char::from(byte).to_digit(16)?);
            digits += 1;
        }
        (digits == 32).then_some(BootId(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boot_id_reads_as_the_kernel_writes_it() {
        let id = BootId::parse(b"0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0\n");
        assert_eq!(id, Some(BootId(0x0f1e2d3c_4b5a_6978_8796_a5b4c3d2e1f0)));
        assert_eq!(BootId::parse(b""), None);
        assert_eq!(BootId::parse(b"0f1e2d3c"), None);
    }

    #[test]
    fn pages_follow_the_page_size() {
        let size = PageSize::from_bytes(64 << 10).unwrap();
        assert_eq!(size.page_of(Address(0x2_ffff)), 2);
        assert_eq!(size.pages_of(&(0x1_0010..0x3_0001)), 1..4);
        assert_eq!(size.pages_in_a_huge_page() * size.bytes(), 512 << 20);
        assert_eq!(PageSize::from_bytes(5000), None);
    }
}
