//! Divides a module's addresses into objects: its variables, and what is left of each section.

use crate::draft::Draft;
use crate::model::{Allocated, Declared, Elements, ObjectIndex, ObjectKind};
use memprof_symbols::{as_in_fortran, stable_hash};
use memprof_trace::StackId;
use memprof_trace::symbols::{Extent, ModuleSymbols};
use memprof_trace::types::DeclaredVariable;
use std::ops::Range;

/// A variable, a section, or whatever else is in a module.
pub struct ModulePart<'a> {
    module: &'a ModuleSymbols,
    pub kind: ObjectKind,
    /// The symbol or the section.
    extent: Option<&'a Extent>,
    /// The variable in that symbol, with its address.
    variable: Option<(u64, &'a DeclaredVariable)>,
}

impl<'a> ModulePart<'a> {
    /// Returns the part at an address of a module's own tables.
    pub fn at(module: &'a ModuleSymbols, address: u64) -> ModulePart<'a> {
        let Some(symbol) = Extent::find(&module.statics, address) else {
            return ModulePart {
                module,
                kind: ObjectKind::Binary,
                extent: Extent::find(&module.sections, address),
                variable: None,
            };
        };
        let nearest = module.variables.range(symbol.start..=address).next_back();
        let variable = nearest.map(|(&start, variable)| (start, variable));
        ModulePart {
            module,
            kind: ObjectKind::Static,
            extent: Some(symbol),
            variable: variable.filter(|(start, variable)| address - start < variable.size),
        }
    }

    /// Returns its addresses in the module's own tables, if it is a variable or a section.
    pub fn addresses(&self) -> Option<Range<u64>> {
        let (start, size) = match self.variable {
            Some((start, variable)) => (start, variable.size),
            None => self.extent.map(|extent| (extent.start, extent.size))?,
        };
        Some(start..start.saturating_add(size))
    }

    /// Returns the next address after `address` that may be another part's.
    pub fn next_boundary(&self, address: u64) -> u64 {
        let next_start = |extents: &[Extent]| {
            let next = extents.partition_point(|extent| extent.start <= address);
            extents.get(next).map_or(u64::MAX, |extent| extent.start)
        };
        let own_end = match self.addresses() {
            Some(addresses) => addresses.end,
            None => next_start(&self.module.sections),
        };
        let mut later_variables = self.module.variables.range(address.saturating_add(1)..);
        let next_variable = later_variables.next().map_or(u64::MAX, |(&start, _)| start);
        own_end
            .min(next_start(&self.module.statics))
            .min(next_variable)
    }

    /// Adds it to `draft`.
    #[cold]
    pub fn add_to(&self, draft: &mut Draft) -> ObjectIndex {
        let file = self.module.module.file_name();
        let member = self.as_member();
        let label = match (member, self.extent) {
            (Some((_, variable)), _) => variable.name.clone(),
            (None, Some(symbol)) if self.kind == ObjectKind::Static => symbol.name.clone(),
            (None, Some(section)) => format!("{} of {file}", section.name),
            (None, None) => file.to_owned(),
        };
        let addresses = self.addresses();
        let start = addresses.as_ref().map_or(0, |addresses| addresses.start);
        let distinction = stable_hash(start, file.as_bytes());
        let index = draft.object(self.kind, StackId::default(), &label, distinction);

        let object = &mut draft.profile.objects[index];
        object.is_in_module = true;
        object.name = as_in_fortran(&label).into();
        if let Some((_, variable)) = self.variable {
            object.declared = Some(Box::new(declared(variable, Some(0))));
        }
        if let Some((extent, addresses)) = self.extent.zip(addresses) {
            let bytes = addresses.end - addresses.start;
            object.allocated = Some(Allocated {
                count: 1,
                bytes,
                live_bytes: bytes,
                ..Allocated::default()
            });
            let details = object.details_mut();
            details.symbol = extent.symbol.clone();
            details.part_of_symbol = member.map(|(offset, _)| offset..offset.saturating_add(bytes));
        }
        index
    }

    /// Returns its offset and its variable, if that is only a part of its symbol.
    fn as_member(&self) -> Option<(u64, &'a DeclaredVariable)> {
        let (start, variable) = self.variable?;
        let symbol = self.extent?;
        (variable.size < symbol.size).then_some((start - symbol.start, variable))
    }
}

/// Describes an object that is a variable. `start` is where in its block the first element is.
pub fn declared(variable: &DeclaredVariable, start: Option<u64>) -> Declared {
    Declared {
        variable: Some(variable.name.as_str().into()),
        elements: variable.element.map(|type_id| Elements {
            type_id,
            start,
            repeat: true,
        }),
        ..Declared::default()
    }
}
