//! Keeps a copy of the library where a host can load it, under a name that its contents give it.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Library;
use super::fitness::{self, Reach};
use crate::text::plain_path;

/// Our folder `name`, within a folder that others may share.
struct Place {
    base: PathBuf,
    name: String,
    is_temporary: bool,
}

/// In order of preference.
fn places() -> Vec<Place> {
    let user = nix::unistd::geteuid();
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let caches = [
        named("XDG_CACHE_HOME"),
        user.is_root().then(|| "/var/cache".into()),
        named("HOME").map(|home| home.join(".cache")),
    ];
    let temporary = named("TMPDIR").into_iter().chain(["/var/tmp".into(), "/tmp".into()]);
    let cache = |base| Place { base, name: "ljprof".into(), is_temporary: false };
    let shared =
        |base| Place { base, name: format!("ljprof-{}", user.as_raw()), is_temporary: true };
    caches.into_iter().flatten().map(cache).chain(temporary.map(shared)).collect()
}

pub fn store(library: &[u8]) -> Result<Library> {
    store_in(&places(), library)
}

fn store_in(places: &[Place], library: &[u8]) -> Result<Library> {
    let mut reasons = Vec::new();
    for wanted in [Reach::Everyone, Reach::OnlyUs] {
        reasons.clear();
        for place in places {
            match place.prepare(wanted).and_then(|folder| write(&folder, library, wanted)) {
                Ok(path) => return Ok(Library { path, caveat: place.caveat(wanted) }),
                Err(reason) => reasons.push(format!("{reason:#}")),
            }
        }
    }
    bail!(
        "there is no safe place for libljprof.so ({}); set XDG_CACHE_HOME to a folder that only \
         you can write to",
        reasons.join("; ")
    )
}

fn require(path: &Path, wanted: Reach) -> Result<()> {
    let reach = fitness::check(path)?;
    ensure!(wanted == Reach::OnlyUs || reach == wanted, "{} is private", plain_path(path));
    Ok(())
}

/// Nothing is made in a folder before it has passed, so no other user can divert the writing.
fn make_folder(parent: &Path, name: &Path, wanted: Reach) -> Result<PathBuf> {
    require(parent, wanted)?;
    let folder = parent.join(name);
    match DirBuilder::new().mode(0o755).create(&folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        // The umask may have taken too much.
        made => made.and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o755))),
    }
    .with_context(|| format!("cannot make {}", plain_path(&folder)))?;
    require(&folder, wanted)?;
    Ok(folder)
}

impl Place {
    /// The path that it gives has no link in it.
    fn prepare(&self, wanted: Reach) -> Result<PathBuf> {
        let resolve = |path: &Path| path.canonicalize().with_context(|| plain_path(path));
        let base = match (resolve(&self.base), self.base.parent(), self.base.file_name()) {
            (Err(_), Some(parent), Some(name)) if !self.is_temporary => {
                make_folder(&resolve(parent)?, name.as_ref(), wanted)?
            }
            (base, ..) => base?,
        };
        let folder = make_folder(&base, self.name.as_ref(), wanted)?;
        // Not even a sticky one will do: another user could take the next version's name.
        let is_shared = fs::metadata(&folder)?.mode() & libc::S_ISVTX != 0;
        ensure!(!is_shared, "others can write to {}", plain_path(&folder));
        Ok(folder)
    }

    fn caveat(&self, reach: Reach) -> Option<String> {
        let caveat = match reach {
            Reach::OnlyUs => "a host that changes its user may be unable to load this copy",
            Reach::Everyone if self.is_temporary => {
                "this copy is in a temporary folder: once that is cleaned, another user can take \
                 the path, so ask for it anew at each start"
            }
            Reach::Everyone => return None,
        };
        Some(format!("{caveat}; for a service, install the .deb or the tarball"))
    }
}

fn write(folder: &Path, library: &[u8], wanted: Reach) -> Result<PathBuf> {
    // The hash only keeps versions apart. What is trusted is the comparison of the bytes.
    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let path = folder.join(format!("libljprof-{:016x}.so", hasher.finish()));
    let verify = || {
        require(&path, wanted)?;
        ensure!(fs::read(&path)? == library, "it does not read back as it was written");
        Ok(())
    };
    let replace = || {
        // A running host has the old file mapped, so it is replaced and never rewritten.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        verify()
    };
    verify()
        .or_else(|_| replace())
        .with_context(|| format!("cannot write {}", plain_path(&path)))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(base: &Path) -> [Place; 1] {
        [Place { base: base.into(), name: "ljprof".into(), is_temporary: false }]
    }

    #[test]
    fn a_private_folder_is_the_last_resort_and_an_open_one_is_none() {
        let base = tempfile::tempdir().unwrap();
        fs::set_permissions(&base, Permissions::from_mode(0o700)).unwrap();
        let library = store_in(&only(base.path()), b"one").unwrap();
        assert!(library.caveat.unwrap().contains("changes its user"));
        assert_ne!(store_in(&only(base.path()), b"two").unwrap().path, library.path);
        assert_eq!(fs::read(library.path).unwrap(), b"one");

        fs::set_permissions(&base, Permissions::from_mode(0o777)).unwrap();
        let error = store_in(&only(base.path()), b"one").err().unwrap().to_string();
        assert!(error.contains("no safe place") && error.contains("others can write"), "{error}");
    }
}
