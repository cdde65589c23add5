//! Variables as Compose reads them: `${NAME:-default}` in text, and `.env` files.

mod file;
mod interpolate;

pub use file::parse;
pub use interpolate::{Lookup, interpolate};
