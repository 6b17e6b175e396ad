//! The doctor's findings, one a line.

use std::fmt::{self, Display};

use crate::diagnosis::Problem;

#[derive(Default)]
pub struct Sheet {
    lines: Vec<String>,
    problems: u64,
}

impl Sheet {
    fn add(&mut self, mark: &str, topic: &str, text: impl Display) {
        self.lines.push(format!("{mark:<4}  {topic:<7}  {text}"));
    }

    pub fn ok(&mut self, topic: &str, text: impl Display) {
        self.add("ok", topic, text);
    }

    /// What limits a profile or could not be checked, and is no failure.
    pub fn note(&mut self, topic: &str, text: impl Display) {
        self.add("note", topic, text);
    }

    /// Goes on from the line before.
    pub fn more(&mut self, text: impl Display) {
        self.add("", "", text);
    }

    pub fn fail(&mut self, topic: &str, problem: Problem) {
        self.problems += 1;
        self.add("FAIL", topic, problem.cause);
        self.more(format_args!("to fix: {}", problem.remedy));
    }

    pub fn is_clean(&self) -> bool {
        self.problems == 0
    }
}

impl Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        match self.problems {
            0 => writeln!(f, "\nljprof can profile this command."),
            count => writeln!(f, "\n{} to fix.", crate::text::counted(count, "problem")),
        }
    }
}
