//! Spells a filter as the flags that ask for it.

use memprof_profile::Filter;
use memprof_trace::Time;

/// Returns each flag with its value, such as `--thread=worker`.
pub fn flags(filter: &Filter) -> Vec<String> {
    let mut flags = Vec::new();
    let mut add = |name: &str, values: Vec<String>| {
        if !values.is_empty() {
            flags.push(format!("--{name}={}", values.join(",")));
        }
    };
    add("process", filter.processes.clone());
    add("thread", filter.threads.clone());
    add("node", texts(&filter.nodes));
    add("from", texts(filter.from.map(time)));
    add("to", texts(filter.to.map(time)));
    add("kind", texts(filter.kinds.iter().map(|kind| kind.name())));
    // A function's name may have a comma in it.
    for function in &filter.functions {
        add("function", vec![function.clone()]);
    }
    let access = |is_write| if is_write { "store" } else { "load" };
    add("access", texts(filter.writes.map(access)));
    add("min-latency", texts(filter.min_latency));
    flags
}

fn texts(values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

fn time(time: Time) -> String {
    format!("{}s", time.0 as f64 / 1e9)
}
