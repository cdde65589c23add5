//! Tells when anything that a stack is made from has been saved.

mod saves;
mod watched;

pub use saves::Saves;
pub use watched::Watched;
