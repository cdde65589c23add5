//! Decides what becomes of recorded ops that are no longer declared. Whether their data may go is the policy's word.
//!
//! [`decide`] lists the steps.

mod delete_steps;
mod departure;
mod disposal;
mod operators;
mod record_order;
mod refusals;

use shipway_schema::{Op, Problem, Removal};

pub(super) use self::departure::{Declared, Departure};

use self::delete_steps::DeleteSteps;
use self::disposal::{DisposalRule, Whereabouts};
use self::record_order::RecordOrder;

pub(super) struct Removals {
    /// The ops that must run for a while, since a delete step works through them.
    pub revivals: Vec<Op>,
    /// Each before what it stands on.
    pub removals: Vec<Removal>,
}

pub(super) fn decide(departure: &Departure<'_>) -> Result<Removals, Vec<Problem>> {
    // Which data goes, and what must stay for the operators that look after the rest?
    let deletions = departure.data_deletions();
    let operator_needs = operators::needs_of_kept_objects(departure, &deletions);

    // May that data go?
    refusals::check(departure, &deletions, &operator_needs)?;

    // Which data is deleted by a step, now or in a later run, and what do those steps work through?
    let order = RecordOrder::of(departure.state);
    let delete_steps = DeleteSteps::plan(departure, &deletions, &order)?;

    // What becomes of each op?
    let rule =
        DisposalRule { departure, deletions: &deletions, operator_needs: &operator_needs, delete_steps: &delete_steps };
    let mut revivals = Vec::new();
    let mut removals = Vec::new();
    for record in order.sorted() {
        let id = &record.op.id;
        let is_needed_by_a_step = delete_steps.needs_now(id);
        // What a step needs is removed again afterwards, even if the run would not have reached it.
        let is_removed = departure.is_leaving(id) || (is_needed_by_a_step && departure.is_undeclared(id));
        if !is_removed {
            continue;
        }
        let mut whereabouts = Whereabouts::of(record);
        if is_needed_by_a_step && record.applied.is_some() {
            revivals.push(record.op.clone());
            whereabouts = Whereabouts::InTarget;
        }
        removals.extend(rule.removal(record, whereabouts));
    }
    removals.reverse();
    Ok(Removals { revivals, removals })
}
