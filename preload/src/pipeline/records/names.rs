//! What all rings' readers share, to turn what they read into functions.

use super::label_sets::LabelSets;
use super::natives::Natives;

#[derive(Default)]
pub struct Names {
    pub(super) natives: Natives,
    pub(super) labels: LabelSets,
}

impl Names {
    /// Each file has the whole allowance of labels.
    pub fn begin_file(&mut self) {
        self.labels = LabelSets::default();
    }
}
