//! Containers that run to their end: jobs, the steps of providers, and `prepare` steps.

pub(crate) mod completion;
pub(crate) mod driver;
pub(crate) mod one_off;
pub(crate) mod prepare;
