//! A plan may have thousands of rules, and each must still find what it names.

use memprof_tests::*;
use std::fmt::Write;

/// The program has so many sites, and as many variables.
const OBJECTS: usize = 5000;

/// Returns a program in which each function allocates one block, and has one variable.
fn source() -> String {
    let mut text = String::from("#include <stdlib.h>\n");
    let mut calls = String::new();
    for index in 0..OBJECTS {
        writeln!(text, "char variable_{index}[8192];").unwrap();
        writeln!(text, "void site_{index}(void) {{ free(malloc(8192)); }}").unwrap();
        writeln!(calls, "site_{index}();").unwrap();
    }
    format!("{text}int main(void) {{\n{calls}}}\n")
}

fn plan() -> String {
    let mut text = String::from("version = 1\n");
    for index in 0..OBJECTS {
        writeln!(
            text,
            "[[place]]\nsites = 'site_{index} < main'\naction = 'local'"
        )
        .unwrap();
        writeln!(
            text,
            "[[place]]\nvariable = 'variable_{index}'\naction = 'local'"
        )
        .unwrap();
        writeln!(text, "[[pin]]\nthreads = {}\nnodes = 0", index + 1).unwrap();
    }
    text
}

#[test]
fn each_of_thousands_of_rules_finds_its_object() {
    let scratch = Scratch::default();
    scratch.write("app.c", source());
    scratch.run(&["cc", "-O0", "-fno-builtin", "app.c", "-o", "app"]);
    scratch.write("plan.toml", plan());

    let run = scratch.memprof(&["run", "--plan", "plan.toml", "./app"]);
    let said = stderr_of(run, status::SUCCESS);
    assert_eq!(said.matches(" in 1 block").count(), 2 * OBJECTS);
    assert_eq!(said.matches("had no such thread").count(), OBJECTS);

    let last_rule = format!("line {}: matched nothing", 9 * OBJECTS - 1);
    assert_contains(said.lines().last().unwrap(), &last_rule);
}
