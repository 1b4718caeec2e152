//! Finds the static variables that a plan names, in the modules that the program starts with.

use super::rules::{ActiveRule, MatchedRules};
use super::symbol_files;
use super::treatment::Treatment;
use crate::runtime::permanent_list::PermanentList;
use crate::stack::modules;
use object::elf::STT_OBJECT;

#[derive(Clone, Copy)]
struct VariableRule {
    symbol: &'static [u8],
    rule: &'static ActiveRule,
}

/// Does to each variable what its rules say.
pub fn treat_all(rules: &'static [ActiveRule]) {
    let named = rules.iter().filter_map(|rule| {
        let symbol = rule.spec.variable?.as_bytes();
        Some(VariableRule { symbol, rule })
    });
    let Some(by_symbol) = PermanentList::collect(named) else {
        return;
    };
    if by_symbol.is_empty() {
        return;
    }
    by_symbol.sort_unstable_by_key(|named| named.symbol);

    for module in modules::known() {
        symbol_files::for_each_symbol(module, STT_OBJECT, |name, extent| {
            let treatment = Treatment::by(rules_for(by_symbol, name));
            treatment.apply_to_variable(extent.start as usize..extent.end as usize);
        });
    }
}

fn rules_for(by_symbol: &[VariableRule], symbol: &[u8]) -> MatchedRules {
    let name = symbol_files::without_version(symbol);
    let first = by_symbol.partition_point(|named| named.symbol < name);

    let mut matched = MatchedRules::default();
    let from_first = by_symbol.iter().skip(first);
    for named in from_first.take_while(|named| named.symbol == name) {
        matched.add(named.rule);
    }
    matched
}
