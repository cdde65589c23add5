//! What the reviewer of a saved plan must have seen.

use std::collections::HashSet;

use shipway_schema::{Action, Change, Impact};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Harm {
    DeleteData,
    Remove,
    Replace,
    Stop,
}

impl Harm {
    fn of(change: &Change) -> impl Iterator<Item = Self> {
        let all = [
            (Self::DeleteData, change.action == Action::Destroy || change.loses_data),
            (Self::Remove, change.action == Action::Remove),
            (Self::Replace, change.action == Action::Replace),
            (Self::Stop, change.impact == Some(Impact::Downtime)),
        ];
        all.into_iter().filter(|(_, is_done)| *is_done).map(|(harm, _)| harm)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::DeleteData => "delete the data of",
            Self::Remove => "remove",
            Self::Replace => "replace",
            Self::Stop => "stop",
        }
    }
}

/// The first harm among the changes of `now` that those which were `reviewed` did not show.
pub fn unreviewed<'a>(reviewed: &[Change], now: &'a [Change]) -> Option<(Harm, &'a Change)> {
    let seen: HashSet<_> = reviewed.iter().flat_map(|change| Harm::of(change).map(|harm| (harm, &change.op))).collect();
    now.iter().find_map(|change| Some((Harm::of(change).find(|harm| !seen.contains(&(*harm, &change.op)))?, change)))
}
