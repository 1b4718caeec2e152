//! Finds the static variables that a plan names, in the modules that the program starts with.

use super::rules::{ActiveRule, MatchedRules};
use super::symbol_files;
use super::treatment::Treatment;
use crate::runtime::permanent_list::PermanentList;
use crate::stack::modules;
use memprof_plan::variable::NamedVariable;
use object::elf::STT_OBJECT;

#[derive(Clone, Copy)]
struct VariableRule {
    variable: NamedVariable<'static>,
    rule: &'static ActiveRule,
}

/// Does to each variable what its rules say.
pub fn treat_all(rules: &'static [ActiveRule]) {
    let named = rules.iter().filter_map(|rule| {
        let variable = NamedVariable::parse(rule.spec.variable?)?;
        Some(VariableRule { variable, rule })
    });
    let Some(by_symbol) = PermanentList::collect(named) else {
        return;
    };
    if by_symbol.is_empty() {
        return;
    }
    by_symbol.sort_unstable_by_key(|named| named.variable);

    for module in modules::known() {
        symbol_files::for_each_symbol(module, STT_OBJECT, |name, extent| {
            let own = rules_for(by_symbol, name);
            for of_part in own.chunk_by(|one, other| one.variable == other.variable) {
                treat(of_part, extent.clone());
            }
        });
    }
}

/// `rules` are all for the same bytes of the symbol at `addresses`.
fn treat(rules: &[VariableRule], addresses: core::ops::Range<u64>) {
    let mut matched = MatchedRules::default();
    for named in rules {
        matched.add(named.rule);
    }
    if let Some(first) = rules.first() {
        let part = first.variable.within(addresses);
        Treatment::by(matched).apply_to_variable(part.start as usize..part.end as usize);
    }
}

fn rules_for<'a>(by_symbol: &'a [VariableRule], symbol: &[u8]) -> &'a [VariableRule] {
    let name = symbol_files::without_version(symbol);
    let first = by_symbol.partition_point(|named| named.variable.symbol.as_bytes() < name);
    let end = by_symbol.partition_point(|named| named.variable.symbol.as_bytes() <= name);
    by_symbol.get(first..end).unwrap_or_default()
}
