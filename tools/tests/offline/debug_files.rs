use std::fs;
use std::io::Read;
use std::process::Command;
use std::sync::Arc;

use goblin::elf::Elf;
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
        let function =
            Function::Native { name: text(""), object, offset: 0x10, lua_name: Default::default() };
        let mut capture = Capture::new();
        capture.samples(1, VmState::CFunction, &[(function, 1, Role::Plain)]);
        assert_eq!(folded("--by line", &capture.complete()), format!("{name}+0x10 1000\n"));
    }
}

#[test]
fn a_debug_folder_has_to_exist() {
    ljprof("report --debug-dir missing", &Capture::new().complete()).failed(2, "not a folder");
}

/// Leaves `mod.so`, and `app.ljprof` with a sample in its `work`, under the name `recorded`.
fn module_and_capture(recorded: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("mod.c"), "\n\nint work(void) { return 1; }").unwrap();
    let mut cc = Command::new("cc");
    // The build id is "id".
    cc.args("-g -shared -fPIC -Wl,--build-id=0x6964 mod.c -o mod.so".split(' '));
    Outcome::of(cc.current_dir(&folder)).succeeded();
    let module = fs::read(path("mod.so")).unwrap();
    let elf = Elf::parse(&module).unwrap();
    let offset = elf.syms.iter().find(|it| &elf.strtab[it.st_name] == "work").unwrap().st_value;

    let module = text(path("mod.so").to_str().unwrap());
    let object = Arc::new(Object { path: module, build_id: text("id"), bias: 0 });
    let function =
        Function::Native { name: text(recorded), object, offset, lua_name: Default::default() };
    let mut capture = Capture::new();
    capture.samples(1, VmState::CFunction, &[(function, 1, Role::Plain)]);
    fs::write(path("app.ljprof"), capture.complete()).unwrap();
    folder
}

#[test]
fn sections_are_read_however_they_are_compressed() {
    for method in ["none", "zlib-gabi", "zlib-gnu", "zstd"] {
        let folder = module_and_capture("");
        let flag = format!("--compress-debug-sections={method}");
        Outcome::of(Command::new("objcopy").args([&flag, "mod.so"]).current_dir(&folder))
            .succeeded();
        let arguments = "export app.ljprof --by line --format folded -o out";
        Outcome::of(&mut command(folder.path(), arguments)).succeeded();
        let folded = fs::read_to_string(folder.path().join("out")).unwrap();
        assert_eq!(folded, "work (mod.c:3) [mod.so] 1000\n", "{method}");
    }
}

#[test]
fn lines_of_c_reach_every_export() {
    let folder = module_and_capture("work");
    let path = |name| folder.path().join(name);
    for format in ["folded", "svg", "pprof", "firefox", "speedscope"] {
        let arguments = format!("export app.ljprof --by line --format {format} -o out");
        Outcome::of(&mut command(folder.path(), &arguments)).succeeded();
        let mut bytes = fs::read(path("out")).unwrap();
        if format == "pprof" {
            let packed = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        }
        assert!(String::from_utf8_lossy(&bytes).contains("work (mod.c:3) [mod.so]"), "{format}");
    }
}
