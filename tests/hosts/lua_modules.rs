//! What `require` finds: `ljprof`, and the modules of Tarantool's parsers.

use std::path::PathBuf;

use crate::harness::{Host, product, repository};

fn dump(name: &str) -> PathBuf {
    repository("tests/samples/tarantool").join(name).with_extension("bin")
}

test_on!([tarantool, luajit, no_ffi]: the_parsers_run_from_the_command_line);
fn the_parsers_run_from_the_command_line(host: &Host) {
    let parse = |parser: &str, argument: &str| {
        host.command().args(["-e", &format!("require('{parser}')({argument})"), "-"])
    };
    let (memory, cpu) = (dump("memprof-v3-chunks"), dump("sysprof-v2-cpu_split"));
    for (parser, argument, flags, file) in [
        ("memprof", "arg[1]", &[][..], &memory),
        ("memprof", "arg", &["--leak-only", "--human-readable"], &memory),
        ("sysprof", "arg", &[], &cpu),
    ] {
        let expected = product::ljprof(&[parser]).args(flags).arg(file).run().stdout;
        assert_eq!(parse(parser, argument).args(flags).arg(file).run().stdout, expected);
    }
    for (word, message) in [
        ("missing.bin", "memprof: missing.bin: No such file or directory"),
        ("--leaks", "memprof: unknown option --leaks"),
        ("--leak-only", "memprof: expected one file"),
        (cpu.to_str().unwrap(), "holds CPU samples, which `sysprof` reads"),
    ] {
        let outcome = parse("memprof", "arg").arg(word).outcome();
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(message), "{outcome}");
    }
}

test_on!([tarantool, luajit, no_ffi, assertions]: the_parsers_parts_are_modules);
fn the_parsers_parts_are_modules(host: &Host) {
    let (memory, cpu) = (dump("memprof-v3-chunks"), dump("sysprof-v2-cpu_split"));
    let launch = host.script("tests/hosts/lua/api/parser_parts.lua").args([&memory, &cpu]);
    let outcome = launch.through(["prlimit", "--nofile=256"]).run();
    assert_eq!(outcome.stdout, product::ljprof(&["memprof"]).arg(memory).run().stdout);
}

test_on!([tarantool, luajit]: the_apps_own_modules_win);
fn the_apps_own_modules_win(host: &Host) {
    const SCRIPT: &str = "
        table.insert(package.loaders, function(name)
          if name == 'ljprof' then return function() return 'from a loader' end end
        end)
        print(require('misc'), require('utils.symtab'), require('ljprof'))
        print(type(require('utils.bufread').new), pcall(require, 'utils.other'))
        misc = 'a global'
        print(misc)";
    let launch = host.command().file("app.lua", SCRIPT).arg("app.lua");
    let launch = launch.file("misc.lua", "return 'own'").file("utils/symtab.lua", "return 'too'");
    let profiled = launch.clone().run().stdout;
    assert!(profiled.starts_with("own\ttoo\tfrom a loader\nfunction\tfalse\t"), "{profiled}");
    assert!(profiled.ends_with("\na global\n") && !profiled.contains("ljprof"), "{profiled}");
}

test_on!([tarantool, luajit, assertions]: a_script_records_a_part_of_itself);
fn a_script_records_a_part_of_itself(host: &Host) {
    for (start, captures) in [("now", 2), ("manual", 1)] {
        let launch = host.script("tests/hosts/lua/api/recorder.lua").env("LJPROF_START", start);
        let outcome = launch.run();
        assert_eq!(outcome.captures().len(), captures, "{outcome}");
        let capture = outcome.capture_at(outcome.stdout.trim());
        capture.assert_complete();
        let allocations = capture.folded("alloc-count");
        let counts = ["before", "during", "after"].map(|name| allocations.under(name));
        assert_eq!(counts, [0.0, 50.0, 0.0], "{allocations}");
    }
}

test_on!([luajit] + extra: ljprof_is_found_after_the_loaders_are_replaced);
fn ljprof_is_found_after_the_loaders_are_replaced(host: &Host) {
    let script = "package.loaders[5] = package.loaders[4] print(type(require('ljprof').start))";
    let outcome = host.command().file("app.lua", script).arg("app.lua").run();
    assert_eq!(outcome.stdout, "function\n");
}
