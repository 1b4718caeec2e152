//! The guest gives huge pages to all memory. These tests check that a plan still gets pages of the
//! size that it asks for, and on the nodes that it asks for.

use crate::paged::{PLANNED_KINDS, PagedRun, SITES};
use memprof_tests::*;
use std::fs;

const HUGE_PAGE_SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

/// A change to where the guest gives huge pages, which is undone when this is dropped.
struct HugePageSetting;

impl HugePageSetting {
    /// It panics outside the guest, so that no real machine is changed.
    fn change_to(word: &str) -> HugePageSetting {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        assert!(mounts.starts_with("host / 9p"), "this is not the guest");
        fs::write(HUGE_PAGE_SETTING, word).unwrap();
        HugePageSetting
    }
}

impl Drop for HugePageSetting {
    fn drop(&mut self) {
        fs::write(HUGE_PAGE_SETTING, "always").unwrap();
    }
}

fn rule(action: &str) -> String {
    format!("{SITES}, action = '{action}'")
}

fn rule_for_both_sockets(action: &str) -> String {
    format!("{}, nodes = [0, 1]", rule(action))
}

#[test]
#[ignore = "needs the guest"]
fn huge_pages_come_where_only_advice_gets_them() {
    let _setting = HugePageSetting::change_to("madvise");
    let run = PagedRun::of_kinds(&[], "huge-pages");
    run.assert_advice_is("huge");
    for name in PLANNED_KINDS {
        assert_at_least(run.huge_mib(name), 8);
    }
    assert_eq!(run.huge_mib("bystander"), 0);
    assert_eq!(run.objects["next_user"]["advice"], "small");
}

#[test]
#[ignore = "needs the guest"]
fn huge_pages_that_are_never_given_are_reported() {
    let _setting = HugePageSetting::change_to("never");
    let run = PagedRun::of_kinds(&[], "huge-pages");
    assert_contains(&run.said, "transparent huge pages are off");
    assert_lacks(&run.said, "advised");
    assert_eq!(run.huge_mib("recycled"), 0);
}

#[test]
#[ignore = "needs the guest"]
fn small_pages_replace_huge_ones() {
    let run = PagedRun::of_kinds(&[], "small-pages");
    run.assert_advice_is("small");
    for name in PLANNED_KINDS {
        assert_eq!(run.huge_mib(name), 0, "{name}");
    }
    assert_at_least(run.huge_mib("bystander"), 8);
    assert_eq!(run.objects["next_user"]["advice"], "huge");
}

#[test]
#[ignore = "needs the guest"]
fn with_small_pages_first_touch_decides_each_page() {
    PagedRun::of("first_touch", &[rule("huge-pages")]).assert_share("block", 0, 0.97);
    PagedRun::of("first_touch", &[rule("small-pages")]).assert_share("block", 0, 0.5);
}

#[test]
#[ignore = "needs the guest"]
fn split_cuts_through_huge_pages() {
    let run = PagedRun::of("halves", &[rule_for_both_sockets("split")]);
    for name in ["fresh", "mapped", "tiny", "recycled"] {
        run.assert_share(&format!("{name}_0"), 0, 1.0);
        run.assert_share(&format!("{name}_1"), 1, 1.0);
    }
}

#[test]
#[ignore = "needs the guest"]
fn interleave_spreads_small_blocks_and_pages_that_exist() {
    let run = PagedRun::of("few_huge_pages", &[rule_for_both_sockets("interleave")]);
    for name in ["fresh", "mapped", "populated", "tiny", "recycled", "large"] {
        run.assert_share(name, 1, 0.5);
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_kept_block_goes_back_to_its_own_node() {
    for rules in [
        vec![rule("retain")],
        vec![rule("retain"), rule("local")],
        vec![rule("retain"), rule_for_both_sockets("in-turn")],
    ] {
        let run = PagedRun::of("scratch", &rules);
        assert_contains(&run.said, "reused 4 blocks");
        for name in ["first", "again", "last"] {
            run.assert_share(&format!("{name}_0"), 0, 1.0);
            run.assert_share(&format!("{name}_1"), 1, 1.0);
        }
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_kept_block_stays_split_whatever_its_new_size() {
    let run = PagedRun::of("scratch", &[rule("retain"), rule_for_both_sockets("split")]);
    assert_contains(&run.said, "reused 4 blocks");
    for name in ["again_0", "again_1", "last_0", "last_1"] {
        run.assert_share(name, 1, 0.5);
    }
}
