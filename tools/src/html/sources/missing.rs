//! Why a chunk has no text.

/// Of several files tried, the one that came nearest gives the reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Unwanted,
    NoFile,
    NotFound,
    Unreadable,
    NotText,
    TooLarge,
    NoRoom,
    OtherName,
    Changed,
    Translated,
    Ambiguous,
}

impl Missing {
    pub fn note(self) -> &'static str {
        match self {
            Self::Unwanted => "The text was left out by --no-source.",
            Self::NoFile => "This code was not loaded from a file.",
            Self::NotFound => "The file was not found. --source-dir says where to look.",
            Self::Unreadable => "The file is left out: it cannot be read.",
            Self::NotText => "The file is left out: it is not a regular file of Lua source.",
            Self::TooLarge => "The file is left out: it is over 1 MiB.",
            Self::NoRoom => "The text is left out: the capture names too much source.",
            Self::OtherName => {
                "The file is left out for its name, which is not a Lua file's, and its text does \
                 not read as a Lua program. --allow-source FILE lets it in."
            }
            Self::Changed => "The file is left out: its lines are not those that were recorded.",
            Self::Translated => {
                "The file is left out: its lines are not those of the Lua that was made from it. \
                 Fennel keeps them with --correlate."
            }
            Self::Ambiguous => "The file is left out: the recordings' folders hold different ones.",
        }
    }

    /// Whether the terminal is to say it too.
    pub fn is_surprising(self) -> bool {
        self >= Self::OtherName
    }
}
