//! The man pages and the completions that a package holds.

use ljprof_core::settings::VARIABLES;

use crate::support::{Outcome, command};

#[test]
fn they_cover_every_subcommand_and_variable() {
    let share = tempfile::tempdir().unwrap();
    let run = |arguments| Outcome::of(&mut command(share.path(), arguments)).succeeded();
    let read = |path: &str| std::fs::read_to_string(share.path().join(path)).expect(path);
    run("write-manual .");
    let help = run("--help");
    let listed = help.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap().lines();
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(names.contains(&"doctor") && names.contains(&"lib-path"), "{help}");

    let page = read("man/man1/ljprof.1").replace("\\-", "-");
    for variable in VARIABLES {
        assert!(page.contains(&format!("\\fB{variable}\\fR\n")), "{variable}");
    }
    let completions = [
        "bash-completion/completions/ljprof",
        "zsh/site-functions/_ljprof",
        "fish/vendor_completions.d/ljprof.fish",
    ];
    for text in completions.map(read).iter().chain([&page]) {
        assert!(names.iter().all(|name| text.contains(name)), "{text}");
        assert!(!text.contains("write-manual"), "{text}");
    }
    for name in names {
        assert!(read(&format!("man/man1/ljprof-{name}.1")).contains("SYNOPSIS"), "{name}");
    }
}
