//! Looks inside a deployment: `status`, `logs`, `exec` and `forward`.

mod attach;
mod finder;
mod logs;
mod status;

pub(crate) use attach::Attacher;
pub(crate) use finder::PodFinder;
pub(crate) use logs::logs;
pub(crate) use status::statuses;
