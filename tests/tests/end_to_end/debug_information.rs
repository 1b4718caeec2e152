//! These tests read debug information in each of the forms in which it is shipped.

use crate::shipped::{ATLAS_BYTES, assert_fully_named, build, functions};
use memprof_tests::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

const STRIPPED: &str = "gcc -g $SOURCE -o app; objcopy --only-keep-debug app hidden; strip app";

/// Makes a test of each script, which must leave a program called `app`.
macro_rules! forms {
    ($($name:ident: $script:expr,)*) => {
        $(
            #[test]
            fn $name() {
                let scratch = Scratch::default();
                build(&scratch, $script);
                assert_fully_named(&scratch.profile(&[], &["./app"]));
            }
        )*
    };
}

forms! {
    from_clang: "clang -g $SOURCE -o app",
    compressed: "gcc -g -gz $SOURCE -o app",
    optimised_at_link_time: "gcc -g -flto $SOURCE -o app",
    in_type_units: "gcc -g -fdebug-types-section $SOURCE -o app",
    shared_by_dwz: "gcc -g $SOURCE -o app; cp app twin; dwz -m common -r app twin",
    shared_in_dwarf_5s_way: "gcc -g $SOURCE -o app; cp app twin; dwz -5 -m common -r app twin",
    split: "gcc -g -gsplit-dwarf $SOURCE -o app",
    split_in_dwarf_4: "gcc -g -gdwarf-4 -gsplit-dwarf $SOURCE -o app",
    split_and_packed: "gcc -g -gdwarf-4 -gsplit-dwarf $SOURCE -o app; dwp -e app; rm *.dwo",
    left_in_the_object_file: "clang -g -gsplit-dwarf=single -c $SOURCE; clang shipped.o -o app",
}

#[test]
fn a_stripped_program_has_its_functions_in_minidebuginfo() {
    let scratch = Scratch::default();
    build(
        &scratch,
        "gcc $SOURCE -o app; objcopy --only-keep-debug app symbols; xz symbols
         objcopy --strip-all --add-section .gnu_debugdata=symbols.xz app",
    );
    let report = scratch.profile(&[], &["./app"]);
    let found = functions(report.sized(ATLAS_BYTES));
    assert_eq!(found[..3], ["load_atlas", "explore", "main"]);
}

#[test]
fn a_site_with_no_symbol_is_named_for_its_nearest_named_caller() {
    let scratch = Scratch::default();
    build(&scratch, "gcc -s -shared -fPIC -DLIBRARY $SOURCE -o lib.so");
    let report = scratch.profile(&[], &[&program("plugin_host"), "./lib.so", "plain"]);

    let atlas = report.sized(ATLAS_BYTES);
    assert_contains(&atlas["name"], "explore");
    assert!(atlas["variable"].is_null() && atlas["type"].is_null());
    assert_contains(&scratch.run_memreport(&["--verbose"]), "lib.so is stripped");
}

#[test]
fn the_package_that_has_the_names_is_named() {
    let scratch = Scratch::default();
    let compress = "head -c 3000000 /dev/urandom >noise; exec /usr/bin/bzip2 noise";
    scratch.record(&[], &["sh", "-c", compress]);
    assert_contains(&scratch.run_memreport(&["--verbose"]), "libbz2-1.0-dbgsym");
}

/// A debuginfod server on the loopback address.
struct Server {
    url: String,
    /// The path of each request so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Starts one that answers every request with `file`. With none, it never answers.
    fn start(file: Option<Vec<u8>>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            let mut left_waiting = Vec::new();
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let path = request[0].split(' ').nth(1).unwrap();
                requests.lock().unwrap().push(path.to_owned());
                if let Some(file) = &file {
                    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", file.len());
                    client.write_all(&[head.as_bytes(), file].concat()).unwrap();
                } else {
                    left_waiting.push(client);
                }
            }
        });
        server
    }

    fn serving(scratch: &Scratch, name: &str) -> Server {
        Server::start(Some(std::fs::read(scratch.path(name)).unwrap()))
    }

    fn report(&self, scratch: &Scratch) -> JsonReport {
        let mut memreport = scratch.memreport(&["--json"]);
        memreport.env("DEBUGINFOD_URLS", &self.url);
        memreport.env("DEBUGINFOD_CACHE_PATH", scratch.path("cache"));
        memreport.env("DEBUGINFOD_MAXTIME", "2");
        memreport.env("NO_PROXY", "127.0.0.1");
        JsonReport::parse(&succeed(&mut memreport))
    }
}

#[test]
fn memreport_downloads_once_from_a_debuginfod_server() {
    let scratch = Scratch::default();
    build(&scratch, STRIPPED);
    let server = Server::serving(&scratch, "hidden");

    let mut record = scratch.recording(&[], &["./app"]);
    succeed(record.env("DEBUGINFOD_URLS", &server.url));
    assert!(scratch.report(&[]).sized(ATLAS_BYTES)["type"].is_null());
    assert!(server.requests.lock().unwrap().is_empty());

    assert_fully_named(&server.report(&scratch));
    assert_fully_named(&server.report(&scratch));
    let build_id = scratch.run_script("readelf -n app | sed -n 's/.*Build ID: //p'");
    let expected = format!("/buildid/{}/debuginfo", build_id.trim());
    assert_eq!(*server.requests.lock().unwrap(), [expected]);
}

#[test]
fn a_server_that_is_silent_or_wrong_costs_only_the_names() {
    let scratch = Scratch::default();
    build(&scratch, STRIPPED);
    build(&scratch, "gcc -g -DMOVE_TEXT $SOURCE -o other");
    scratch.record(&[], &["./app"]);

    for (server, warning) in [
        (Server::start(None), "the 2 s for downloads ran out"),
        (Server::serving(&scratch, "other"), "not of this build"),
    ] {
        let report = server.report(&scratch);
        report.assert_warns_of(warning);
        assert!(report.sized(ATLAS_BYTES)["type"].is_null());
    }
}

#[test]
fn types_are_saved_with_the_recording() {
    let scratch = Scratch::default();
    build(&scratch, "gcc -g $SOURCE -o app");
    scratch.record(&[], &["./app"]);
    scratch.run(&["rm", "app"]);
    assert_fully_named(&scratch.report(&[]));
}
