//! Variables as Compose reads them: `${NAME:-default}` in text, and `.env` files.

mod file;
mod interpolate;

pub use file::parse;
pub use interpolate::interpolate;

/// Gives a variable's value, if it is set.
pub type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<String>;
