//! Joins the page's sources and its data into one file that loads nothing.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use sha2::{Digest, Sha256};

const BODY: &str = include_str!("page/body.html");

const STYLE: &str = concat!(
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
    include_str!("page/tables.css"),
);

/// They become one module, so each comes after those that it imports, and no two share a name.
const MODULES: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/tree.js"),
    include_str!("page/groups.js"),
    include_str!("page/sums.js"),
    include_str!("page/boxes.js"),
    include_str!("page/zoom.js"),
    include_str!("page/view.js"),
    include_str!("page/address.js"),
    include_str!("page/search.js"),
    include_str!("page/splitters.js"),
    include_str!("page/flame.js"),
    include_str!("page/tracks.js"),
    include_str!("page/timeline.js"),
    include_str!("page/cells.js"),
    include_str!("page/functions.js"),
    include_str!("page/listing.js"),
    include_str!("page/details.js"),
    include_str!("page/main.js"),
);

pub fn write(out: &mut dyn Write, data: &impl Serialize) -> io::Result<()> {
    let script: String =
        MODULES.split_inclusive('\n').filter(|line| !line.starts_with("import ")).collect();
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash_source(&script),
        hash_source(STYLE),
    );
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ljprof</title>
<style>{STYLE}</style>
</head>
<body>
{BODY}<script id="data" type="application/json">"#
    )?;
    data.serialize(&mut Serializer::with_formatter(&mut *out, WithinScript))?;
    writeln!(out, "</script>\n<script type=\"module\">{script}</script>\n</body>\n</html>")
}

/// A browser hashes the text after it has made every line end a line feed.
fn hash_source(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n"))))
}

/// JSON with no `<` in it, so that no text can end its element or open a comment.
struct WithinScript;

impl Formatter for WithinScript {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        out.write_all(fragment.replace('<', r"\u003c").as_bytes())
    }

    /// Thousandths are finer than any figure that is shown, and whole numbers need no point.
    fn write_f64<W>(&mut self, out: &mut W, value: f64) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        write!(out, "{}", (value * 1e3).round() / 1e3)
    }
}
