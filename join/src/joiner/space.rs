//! One process's address space, as layers from the innermost kind of object to the outermost.
//!
//! An address belongs to the innermost layer that has something there: a pool's object may lie in a
//! named range, which lies in a heap block, which lies in a mapping.

use super::blocks::Blocks;
use super::catalog::Catalog;
use super::ledger::Ledger;
use super::placed_pages::PlacedPages;
use super::ranges::Ranges;
use super::segments::Segments;
use memprof_trace::joined::{JoinedInstance, ObjectKey, OriginKind, PlacingFault};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{LoadedModule, is_our_library};
use memprof_trace::snapshot::{KernelMapping, LiveBlock, PlacedModule, SharedView};
use memprof_trace::{Address, ModuleId, OriginId, Time};
use std::ops::Range;

/// What one process has where. The layers are listed from the innermost.
#[derive(Default)]
pub struct AddressSpace {
    pub pool_objects: Blocks,
    /// Named ranges, thread stacks and thread-local variables.
    pub overlays: Ranges<LiveBlock>,
    pub heap: Blocks,
    pub modules: Ranges<PlacedModule>,
    /// The mappings whose pages other processes can have too.
    pub shared_views: Ranges<SharedView>,
    /// What is left of each mapping that the program made.
    pub mappings: Ranges<LiveBlock>,
    /// The mappings of which only the kernel has spoken.
    pub kernel_mappings: Ranges<KernelMapping>,
    /// The fault that placed each page, by page number.
    pub placing_faults: PlacedPages,
    /// A pool's object or a named range may lie in a block that is smaller than a page.
    pub has_small_parts: bool,
    pub page_size: PageSize,
}

/// What an address lies in.
pub enum Holder {
    /// It lies in this object.
    Object(JoinedInstance),
    /// It lies in this anonymous mapping, and in no object that the library reported.
    Untracked(JoinedInstance),
}

impl Holder {
    /// Returns the block or the mapping, of either sort.
    pub fn instance(self) -> JoinedInstance {
        match self {
            Holder::Object(instance) | Holder::Untracked(instance) => instance,
        }
    }
}

/// Describes memory whose allocation was not seen. An instance is one block or mapping, and its
/// origin says which object it is counted under.
fn unowned(origin: OriginId, start: u64, size: u64) -> JoinedInstance {
    JoinedInstance {
        origin,
        start: Address(start),
        size,
        born: Time(0),
        allocating_thread: None,
    }
}

impl AddressSpace {
    /// Returns what a child that is forked now starts with. The layers that can be large are shared.
    pub fn share(&mut self) -> AddressSpace {
        AddressSpace {
            pool_objects: self.pool_objects.share(),
            overlays: self.overlays.clone(),
            heap: self.heap.share(),
            modules: self.modules.clone(),
            shared_views: self.shared_views.clone(),
            mappings: self.mappings.clone(),
            kernel_mappings: self.kernel_mappings.clone(),
            placing_faults: self.placing_faults.share(),
            has_small_parts: self.has_small_parts,
            page_size: self.page_size,
        }
    }

    /// Adds an executable or a library, and returns its id.
    pub fn load_module(&mut self, loaded: LoadedModule, catalog: &mut Catalog) -> ModuleId {
        let is_profiler = is_our_library(&loaded.module.path);
        let id = catalog.module(loaded.module);
        let placed = PlacedModule {
            id,
            origin: catalog.origin_without_stack(OriginKind::Module(id), ""),
            bias: loaded.bias,
            is_profiler,
        };
        self.modules.insert(loaded.start.0..loaded.end.0, placed);
        id
    }

    /// Adds a mapping that is no object of the program's own making.
    pub fn add_kernel_mapping(&mut self, range: Range<u64>, origin: OriginId, may_be_arena: bool) {
        let mapping = KernelMapping {
            origin,
            start: range.start,
            end: range.end,
            may_be_arena,
        };
        self.kernel_mappings.insert(range, mapping);
    }

    /// Tells whether an address is in the code or the variables of `libmemprof.so`.
    pub fn is_profiler(&self, address: u64) -> bool {
        let module = self.modules.get(address);
        module.is_some_and(|module| module.is_profiler)
    }

    /// Finds what holds `address`, in the innermost layer that has anything there.
    pub fn holder(&self, address: u64, ledger: &Ledger, segments: &Segments) -> Option<Holder> {
        let pool_object = self.pool_objects.find(address);
        match pool_object.or_else(|| self.overlays.get(address)) {
            Some(block) => ledger.instance(block).map(Holder::Object),
            None => self.outer_holder(address, ledger, segments),
        }
    }

    /// Finds what holds `address`, leaving out pools' objects, named ranges and stacks.
    pub fn outer_holder(
        &self,
        address: u64,
        ledger: &Ledger,
        segments: &Segments,
    ) -> Option<Holder> {
        if let Some(block) = self.heap.find(address) {
            return ledger.instance(block).map(Holder::Object);
        }
        if let Some(module) = self.modules.get(address) {
            // A module is given its load bias as its start, and no size. An offset from that start
            // is then an address in the file's own tables, by which the variable is found later.
            return Some(Holder::Object(unowned(module.origin, module.bias, 0)));
        }
        if let Some(view) = self.shared_views.get(address) {
            return segments.instance(view).map(Holder::Object);
        }
        if let Some(mapping) = self.mappings.get(address) {
            return ledger.instance(mapping).map(Holder::Object);
        }

        let mapping = self.kernel_mappings.get(address)?;
        let size = mapping.end.saturating_sub(mapping.start);
        let instance = unowned(mapping.origin, mapping.start, size);
        if mapping.may_be_arena {
            Some(Holder::Untracked(instance))
        } else {
            Some(Holder::Object(instance))
        }
    }

    /// Returns the view of a shared segment that has `address`. A library's file is no segment: its
    /// variables are each process's own.
    pub fn shared_view(&self, address: Address) -> Option<SharedView> {
        let view = self.shared_views.get(address.0)?;
        self.modules.get(address.0).is_none().then_some(view)
    }

    /// Identifies the object at `address`, which [`Self::holder`] found to be in `instance`.
    pub fn object_key(&self, instance: JoinedInstance, address: Address) -> ObjectKey {
        let module_offset = match self.modules.get(address.0) {
            Some(module) if module.origin == instance.origin => address.0.wrapping_sub(module.bias),
            _ => 0,
        };
        ObjectKey {
            origin: instance.origin,
            module_offset,
        }
    }

    /// Returns the fault that was seen on the very page of `address`.
    pub fn fault_on_page(&self, address: Address) -> Option<PlacingFault> {
        self.placing_faults.get(self.page_size.page_of(address))
    }

    /// Returns the fault that placed the huge page around `address`, if it seems to be one: there
    /// was a single fault in all of it, and yet this other page is in use.
    pub fn fault_on_huge_page(&self, address: Address) -> Option<PlacingFault> {
        let pages = self.page_size.pages_in_a_huge_page();
        let first = self.page_size.page_of(address) / pages * pages;
        let end = first + pages;

        let mut faults = self.placing_faults.overlapping(first..end);
        let (placed, fault) = faults.next()?;
        let placed_pages = placed.end.min(end) - placed.start.max(first);
        let of_huge_page = PlacingFault {
            // The page is large enough to have several owners at once.
            owner: None,
            is_huge: true,
            ..*fault
        };
        (placed_pages == 1 && faults.next().is_none()).then_some(of_huge_page)
    }
}
