//! What every backend must do, as scenarios that drive the real binary against a real target.
//!
//! [`executor::check`] does the same for one executor, with no binary.
//!
//! Implement [`Site`] for the target, and [`scenarios!`] makes a test of each.

#![allow(
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "this is test code: it fails by panicking, and logs what it ran"
)]

mod app;
pub mod executor;
mod outcome;
pub mod scenarios;

use std::collections::BTreeMap;
use std::process::Command;

pub use app::{App, Running, eventually};
pub use outcome::Outcome;

/// A real target, and ways to look at it that do not go through Shipway.
///
/// `owner` is a deployment's `shipway.dev/deployment` label.
pub trait Site: Sync {
    /// The binary, set up to deploy to this target.
    fn shipway(&self) -> Command;

    /// The identity of each running replica of a service. It changes when the replica is replaced.
    fn instances(&self, owner: &str, service: &str) -> Vec<String>;

    /// All that the deployment has in the target, each with a mark that changes when it is written to.
    fn inventory(&self, owner: &str) -> BTreeMap<String, String>;

    /// All that someone who may not read secrets can learn of the deployment: labels, arguments, events and the like.
    fn public_text(&self, owner: &str) -> String;

    /// Removes a service behind Shipway's back.
    fn remove_service(&self, owner: &str, service: &str);

    /// Replaces each stored piece of the state with what `change` makes of it. Those of a slot come in their order.
    fn alter_state(&self, owner: &str, change: &dyn Fn(Vec<u8>) -> Vec<u8>);

    /// The `publish` that lets other deployments reach a port.
    fn shared_publish(&self) -> String;

    /// The host and port at which other deployments reach such a port.
    fn shared_address(&self, owner: &str, service: &str, port: u16) -> (String, u16);

    /// Removes all of the deployment, whatever state it is in.
    fn purge(&self, owner: &str);
}

/// Makes a `#[test]` of every scenario, for the [`Site`] that the expression refers to.
#[macro_export]
macro_rules! scenarios {
    ($site:expr) => {
        $crate::scenarios! { $site;
            input {
                text_arrives_byte_for_byte
                runtime_config_holds_only_its_own_resources
                init_containers_and_sidecars_share_the_pod
                bad_input_changes_nothing
            }
            ready {
                job_runs_once_per_change
                failed_job_blocks_its_dependants
                each_of_many_crashes_shows_its_first_words
                crashing_sidecar_fails_the_deploy
                slow_start_is_waited_for
                dependant_reaches_the_new_version_at_its_first_try
                probe_that_never_passes_times_out_with_its_answer
                missing_image_fails_with_its_name
                app_that_exits_until_its_peer_is_up_deploys
                crash_loop_fails_every_deploy_until_it_is_mended
                service_that_dies_later_in_the_run_fails_it
            }
            update {
                unchanged_up_writes_nothing
                new_commit_restarts_nothing
                changed_file_or_secret_restarts_exactly_its_consumers
                crashing_update_leaves_old_version_serving
                good_update_fails_no_request
                service_with_a_volume_stops_first_and_comes_back
                removed_service_is_restored
                failed_rename_leaves_the_old_name_serving_its_data
                replicas_scale_and_dropped_entries_are_pruned
                changed_build_is_deployed
            }
            data {
                row_and_password_outlive_down_and_the_checkout
                postgres_18_keeps_its_rows_and_its_version
                undeclared_data_is_kept_and_returns
                protected_data_is_never_deleted
                environments_of_one_stack_stay_apart
                stacks_share_a_server_with_an_odd_password
            }
            resources {
                provider_guide_example_ensures_changes_and_deletes
                bad_provider_is_reported_and_leaves_nothing
                failed_delete_is_tried_again
                prepare_runs_once_with_no_network
                local_step_runs_in_the_stacks_folder
                renamed_data_is_kept
                replaced_resource_keeps_its_old_data
                kept_volume_is_given_to_no_other_entry
            }
            review {
                saved_plan_applies_with_no_checkout
                stale_altered_or_harmful_plan_is_refused
                rollback_restores_services_and_leaves_data
                rollback_goes_past_manual_jobs_and_repairs
                manual_job_with_new_code_leaves_the_last_revision_as_it_was
                rollback_fails_while_a_resources_server_is_down
            }
            jobs {
                timed_out_job_is_never_taken_for_done
                running_job_outlives_an_edit_and_down
                job_that_ends_during_down_does_not_run_again
                earlier_job_is_ended_by_its_own_timeout
            }
            trust {
                run_that_wakes_without_the_lock_changes_nothing
                secret_is_masked_however_it_is_printed
                rotated_secret_stays_masked
                killed_run_converges
                second_run_is_told_who_holds_the_lock
                interrupt_records_what_finished
                unreadable_state_is_refused_and_left_alone
                secrets_show_nowhere
            }
        }
    };
    ($site:expr; $($group:ident { $($name:ident)* })*) => {
        $($(
            #[test]
            fn $name() {
                $crate::scenarios::$group::$name($site);
            }
        )*)*
    };
}
