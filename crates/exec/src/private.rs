//! What an executor remembers for itself between runs.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use shipway_schema::{Output, Outputs};

/// Private values are stored among the op's outputs, under names that no stack file can spell.
const PREFIX: char = '.';

/// A typed value that an executor keeps in its op's record. No stack can refer to it, and `shipway output` hides it.
///
/// ```
/// # use shipway_exec::{Outputs, Private};
/// const SERIAL: Private<u64> = Private::new("serial");
///
/// let outputs = Outputs::from([SERIAL.output(&7)]);
/// assert_eq!(SERIAL.read(Some(&outputs)), Some(7));
/// ```
pub struct Private<T> {
    name: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Private<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }

    /// The entry to add to the outputs that `execute` gives.
    pub fn output(&self, value: &T) -> (String, Output) {
        (self.key(), Output::plain(json!(value)))
    }

    /// Reads it from [`Run::recorded_outputs`](crate::Run::recorded_outputs).
    pub fn read(&self, outputs: Option<&Outputs>) -> Option<T> {
        T::deserialize(&outputs?.get(&self.key())?.value).ok()
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }
}

/// Whether users may see the output of this name.
pub fn is_public_output(name: &str) -> bool {
    !name.starts_with(PREFIX)
}
