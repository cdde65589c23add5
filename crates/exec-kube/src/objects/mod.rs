//! Compares, applies and deletes objects of any kind.

mod adoption;
mod apply;
mod delete;
mod diff;
mod differ;
mod holdings;
mod managers;
mod mark;
mod namespaces;
mod sweep;
mod wanted;

pub(crate) use adoption::{Adoptions, cannot_adopt};
pub(crate) use apply::Applier;
pub(crate) use delete::Deleter;
pub(crate) use diff::{Diff, DiffSummary, rejected};
pub(crate) use differ::Differ;
pub(crate) use holdings::{Holdings, is_data_by_kind};
pub(crate) use managers::is_stopped_by_hand;
pub(crate) use namespaces::Namespaces;
pub(crate) use sweep::Sweeper;
pub(crate) use wanted::{Wanted, unwanted};
