//! Asks for the desired ops, against the state as it is once entries are renamed and replaced.

use shipway_exec::Settings;
use shipway_planner::Moved;
use shipway_schema::Op;

use crate::{Deployed, Desired, Failure, Inquiry, Strictness};

pub struct Declared {
    pub ops: Vec<Op>,
    /// `None` if the ops are for the state as it is stored.
    pub moved: Option<Moved>,
}

pub async fn declare(
    deployed: &Deployed,
    desired: &Desired,
    settings: &Settings,
    strictness: Strictness,
) -> Result<Declared, Failure> {
    let goal = &desired.goal;
    let inquiry = Inquiry { deployed, state: &deployed.state, goal, settings, strictness };
    if goal.down {
        let ops = desired.ops.ops(inquiry).await?;
        return Ok(Declared { ops: with_earlier_ids(ops, desired), moved: None });
    }
    let mut moved = None;
    if !desired.renames.is_empty() || !goal.replace.is_empty() || !deployed.state.origins.is_empty() {
        // Names that clash now may not once their data is told apart.
        let draft = desired.ops.ops(Inquiry { strictness: Strictness::Draft, ..inquiry }).await?;
        moved = shipway_planner::settle(&deployed.state, &desired.renames, &goal.replace, &draft)?;
    }
    let state = moved.as_ref().map_or(&deployed.state, |moved| &moved.state);
    let ops = desired.ops.ops(Inquiry { state, ..inquiry }).await?;
    Ok(Declared { ops, moved })
}

/// `down` renames nothing, so what protects a renamed entry must protect it under its earlier ID too.
fn with_earlier_ids(mut ops: Vec<Op>, desired: &Desired) -> Vec<Op> {
    for (old, new) in &desired.renames {
        let earlier: Vec<_> =
            ops.iter().filter_map(|op| Some(Op { id: op.id.moved(new, old)?, ..op.clone() })).collect();
        ops.extend(earlier);
    }
    ops
}
