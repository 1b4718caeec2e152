//! The actions `huge-pages` and `small-pages`, whatever this machine's setting for huge pages.
//! `guest/page_placement.rs` counts the pages themselves, where the setting is known.

use crate::paged::{PagedRun, SITES};
use memprof_tests::*;

fn system_setting_is(word: &str) -> bool {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    setting.unwrap().contains(&format!("[{word}]"))
}

#[test]
fn advice_reaches_every_kind_of_object_and_goes_with_its_block() {
    let neutral_advice = if system_setting_is("always") {
        "huge"
    } else {
        "small"
    };
    let refusing = program("refusing");
    let without_mbind = [&refusing, "mbind", &libc::EPERM.to_string()];

    for size in ["huge", "small"] {
        let run = PagedRun::of_kinds(&without_mbind, &format!("{size}-pages"));
        if system_setting_is("never") {
            assert_contains(&run.said, "transparent huge pages are off");
            continue;
        }
        run.assert_advice_is(size);
        assert_eq!(run.objects["next_user"]["advice"], neutral_advice);
        let outcome = format!("line 3: advised {size} pages for 80.0 MiB in 4 blocks\n");
        assert_contains(&run.said, &outcome);
    }
}

#[test]
fn with_huge_pages_off_a_rule_says_that_it_did_nothing() {
    for action in ["huge-pages", "small-pages"] {
        let run = PagedRun::of_kinds(&[&program("paged"), "without"], action);
        assert_contains(
            &run.said,
            "line 3: left 4 blocks alone, since transparent huge pages are off",
        );
    }
}

#[test]
fn the_first_rule_of_each_kind_applies() {
    let rules = [
        "action = 'small-pages'",
        "action = 'huge-pages'",
        "action = 'retain'",
        "action = 'split', nodes = [0, 0]",
        "action = 'local'",
        "action = 'retain'",
    ];
    let run = PagedRun::of("scratch", &rules.map(|rule| format!("{SITES}, {rule}")));

    assert_lacks(&run.said, "line 3: matched nothing");
    assert_contains(&run.said, "line 5: reused 4 blocks");
    // A block that is reused is not placed again.
    assert_contains(&run.said, "line 6: placed 32.0 MiB in 2 blocks");
    for line in [4, 7, 8] {
        assert_contains(&run.said, &format!("line {line}: matched nothing"));
    }
}
