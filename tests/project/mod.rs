//! What is published beside the program: the manual, the chart and the examples.

pub(crate) mod deploy;
pub(crate) mod examples;
pub(crate) mod manual;
