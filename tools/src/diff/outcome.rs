//! All that the outputs of a comparison are drawn from.

use super::comparison::{Comparison, Yardstick};
use super::limit::Limit;
use crate::input::Input;

pub struct Outcome<'a> {
    pub inputs: &'a [Input; 2],
    pub comparison: &'a Comparison,
    pub yardstick: &'a Yardstick,
    pub limit: Option<&'a Limit>,
}
