//! Runs one of the scripts beside this file, which drive a page in headless Chromium and Firefox.

use std::path::Path;
use std::process::Command;

/// The page is `page.html` in `folder`. `scripts/install-page-tools` installs what this needs.
#[track_caller]
pub fn check_page(script: &str, folder: &Path, variables: &[(&str, &str)]) {
    // Tests of two packages use this.
    let mut roots = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let root = roots.find(|folder| folder.join("package.json").exists()).unwrap();
    let output = Command::new("timeout")
        .args(["300", "node"])
        .arg(root.join("tools/tests/page").join(script))
        .current_dir(folder)
        .env("PAGE", folder.join("page.html"))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}
