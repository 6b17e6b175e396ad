use std::fs;
use std::process::Command;
use std::sync::Arc;

use ljprof_core::event::{Function, Object, Role, VmState};

use crate::support::*;

#[test]
fn a_path_that_is_no_binary_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    assert!(Command::new("mkfifo").arg(path("fifo")).status().unwrap().success());
    fs::create_dir(path("folder")).unwrap();
    fs::write(path("cut"), &fs::read(env!("CARGO_BIN_EXE_ljprof")).unwrap()[..4096]).unwrap();
    fs::write(path("empty"), "").unwrap();

    for name in ["fifo", "folder", "cut", "empty", "missing"] {
        let path = text(path(name).to_str().unwrap());
        let object = Arc::new(Object { path, build_id: text("id"), bias: 0 });
        let function = Function::Native { name: text(""), object, offset: 0x10 };
        let mut capture = Capture::new();
        capture.samples(1, VmState::CFunction, &[(function, 1, Role::Plain)]);
        assert_eq!(folded("--by line", &capture.complete()), format!("{name}+0x10 1000\n"));
    }
}

#[test]
fn a_debug_folder_has_to_exist() {
    ljprof("report --debug-dir missing", &Capture::new().complete()).failed(2, "not a folder");
}
