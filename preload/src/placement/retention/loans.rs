//! Remembers the *loans*: the blocks under `retain` rules that the program has now.

use super::block::RetainedBlock;
use crate::placement::block_table::BlockTable;
use memprof_plan::compiled::RuleCounter;

static LOANS: BlockTable<RetainedBlock> = BlockTable::new();

/// Makes room for the loans.
pub fn create() {
    LOANS.create();
}

/// Notes that the program has a block, and returns whether there was room to.
pub fn lend(block: RetainedBlock) -> bool {
    // Another block may have had this address, and been freed by a call that we do not see.
    remove(block.start);

    let rule = block.class.rule;
    let Some(claim) = LOANS.claim(block.start) else {
        rule.count(RuleCounter::TooMany, 1);
        return false;
    };
    rule.ledger.lend(block.size, block.surplus());
    claim.fill(block);
    true
}

/// Returns the loan of a live block, if it is one.
pub fn find(start: usize) -> Option<RetainedBlock> {
    LOANS.get(start).filter(is_still_there)
}

/// Ends the loan of a live block, if it is one, and returns it.
pub fn recall(start: usize) -> Option<RetainedBlock> {
    remove(start).filter(is_still_there)
}

fn remove(start: usize) -> Option<RetainedBlock> {
    let block = LOANS.remove(start)?;
    block.class.rule.ledger.settle(block.size, block.surplus());
    Some(block)
}

/// A loan may have been freed by a call that we do not see, and a smaller block have its address.
fn is_still_there(block: &RetainedBlock) -> bool {
    block.capacity() >= block.allocated
}
