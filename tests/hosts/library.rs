//! `libljprof.so` as a file: what it exports, and where `ljprof lib-path` puts it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::control_access::is_allowed;
use crate::harness::{Launch, cc, hosts, product};

#[test]
fn it_exports_only_its_stand_ins_and_the_c_api() {
    let nm = Launch::new("nm").bare().args(["--dynamic", "--defined-only", "--just-symbols"]);
    let listed = nm.arg(product::library()).run().stdout;
    let expected = "__gmon_start__ __longjmp_chk __monstartup __ppoll_chk __register_atfork \
        __sigaction __sigpause __sigsetjmp __sigsuspend __sysv_signal __xpg_sigpause _longjmp \
        _mcleanup bsd_signal capset dlclose dlmopen dlopen dlsym dup2 epoll_pwait epoll_pwait2 execl execle execlp \
        execv execve execveat execvp execvpe fexecve fork getcontext initgroups ljprof_attach longjmp \
        luaM_sysprof_report luaM_sysprof_set_backtracer luaM_sysprof_set_on_stop \
        luaM_sysprof_set_writer luaM_sysprof_start luaM_sysprof_stop luaopen_ljprof \
        moncontrol monstartup popen \
        posix_spawn posix_spawnp ppoll prctl profil pselect pthread_create pthread_sigmask \
        setcontext setegid seteuid setgid setgroups setjmp setns setregid setresgid setresuid \
        setreuid setuid sigaction sigaltstack sigblock siggetmask sighold sigignore siginterrupt \
        siglongjmp signal sigpause sigpending sigprocmask sigrelse sigset sigsetmask sigsuspend \
        sigtimedwait sigvec sigwait sigwaitinfo sprofil ssignal swapcontext syscall system \
        sysv_signal thrd_create unshare wordexp";
    assert_eq!(Vec::from_iter(listed.lines()), Vec::from_iter(expected.split(' ')));
}

#[test]
fn a_host_that_links_to_it_takes_a_preloaded_copy_in_its_place() {
    let folder = format!("-L{}", product::library().parent().unwrap().display());
    let flags = [&*folder, "-Wl,--no-as-needed", "-lljprof", "-lluajit-5.1"];
    let host = Launch::new(cc::compile("plain_host", "linked_host", &flags)).bare();
    let host = host.file("libljprof-0f.so", fs::read(product::library()).unwrap());
    host.env("LD_PRELOAD", "./libljprof-0f.so").run().capture().assert_complete();
}

/// A public folder with the product in `bin`, and with `cache` and `tmp` for it to use.
struct Machine(TempDir);

impl Machine {
    fn new(bin: &str, mode: u32) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        for folder in ["", "cache", "tmp", bin] {
            fs::create_dir_all(machine.path(folder)).unwrap();
            machine.chmod(folder, if folder == bin { mode } else { 0o755 });
        }
        // A copy that this process wrote could be busy, in a child that another test has forked.
        let install = Launch::new("install").bare().arg(product::executable());
        install.arg(product::library()).arg(machine.path(bin)).run();
        symlink(machine.path(bin).join("ljprof"), machine.path("ljprof")).unwrap();
        machine
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn chmod(&self, path: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.0.path().join(path), Permissions::from_mode(mode)).unwrap();
    }

    fn command(&self) -> Launch {
        let launch = Launch::new(self.path("ljprof")).bare().arg("lib-path");
        launch.env("XDG_CACHE_HOME", self.path("cache")).env("TMPDIR", self.path("tmp"))
    }

    fn lib_path(&self) -> PathBuf {
        let path = PathBuf::from(self.command().run().stdout.trim_end());
        assert!(fs::read(&path).unwrap() == fs::read(product::library()).unwrap(), "{path:?}");
        path
    }

    fn is_in(&self, folder: &str) -> bool {
        self.lib_path().starts_with(self.path(folder))
    }
}

#[test]
fn a_fit_library_stays_and_any_other_is_copied() {
    assert!(Machine::new("bin", 0o755).is_in("bin"));
    for (bin, mode) in [("bin", 0o700), ("bin", 0o775), ("my bin", 0o755), ("$LIB", 0o755)] {
        assert!(Machine::new(bin, mode).is_in("cache"), "{bin} {mode:o}");
    }
}

#[test]
fn a_copy_is_reused_and_a_damaged_one_is_replaced_whole() {
    let machine = Machine::new("bin", 0o700);
    let path = machine.lib_path();
    let inode = || fs::metadata(machine.lib_path()).unwrap().ino();
    let (_held, first) = (fs::File::open(&path).unwrap(), inode());
    assert_eq!(inode(), first);
    fs::write(&path, "damaged").unwrap();
    assert_ne!(inode(), first);
    machine.chmod(&path, 0o666);
    assert_eq!(fs::metadata(machine.lib_path()).unwrap().mode() & 0o777, 0o644);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_library_that_anyone_can_write_is_refused() {
    let machine = Machine::new("bin", 0o755);
    machine.chmod("bin/libljprof.so", 0o666);
    machine.command().outcome().assert_said(&["will not preload", "can write to it"]);
    fs::remove_file(machine.path("bin/libljprof.so")).unwrap();
    machine.command().outcome().assert_said(&["neither beside"]);
}

#[test]
fn an_unsafe_cache_is_passed_over() {
    if !is_allowed(&["unshare", "--mount", "setpriv", "--reuid=4001"]) {
        return;
    }
    let machine = Machine::new("my bin", 0o755);
    let (cache, own) = (machine.path("cache"), machine.path("cache/ljprof"));
    machine.chmod("tmp", 0o1777);
    let user = ["setpriv", "--reuid=4001", "--regid=4001", "--clear-groups"];
    let as_user =
        machine.command().through(["sh", "-c", r#"umask 77; exec "$@""#, "sh"]).through(user);
    let assert_passed_over = |launch: &Launch| {
        let outcome = launch.run();
        assert!(Path::new(&outcome.stdout).starts_with(machine.path("tmp")), "{outcome}");
        outcome.assert_said(&["temporary folder"]);
    };
    chown(&cache, Some(4001), None).unwrap();
    for mode in [0o700, 0o777] {
        machine.chmod("cache", mode);
        assert_passed_over(&as_user);
    }
    machine.chmod("cache", 0o1777);
    fs::create_dir(&own).unwrap();
    chown(&own, Some(4002), None).unwrap();
    assert_passed_over(&as_user);
    fs::remove_dir(&own).unwrap();
    symlink(&cache, &own).unwrap();
    assert_passed_over(&as_user);
    fs::remove_file(&own).unwrap();
    let noexec = ["sh", "-c", r#"mount -t tmpfs -o noexec none "$XDG_CACHE_HOME" && exec "$@""#];
    assert_passed_over(&as_user.clone().through(["sh"]).through(noexec).through(["unshare", "-m"]));

    let library = as_user.run().stdout;
    assert!(Path::new(&library).starts_with(own), "{library}");
    let host = hosts::luajit().command().args(["-e", "require('ljprof')"]).bare();
    let preload = format!("LD_PRELOAD={}", library.trim_end());
    let as_another = ["setpriv", "--reuid=4002", "env", &preload, "LJPROF_START=manual"];
    host.through(as_another).run();
}
