//! Compares a role with its spec.

use std::fmt;

use crate::name::RoleName;
use crate::ownership::Claim;
use crate::password::PasswordState;
use crate::role::{Attribute, Membership, Role};
use crate::spec::Spec;

/// One step towards the spec. It holds no secret, so a plan can show it.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    Adopt,
    Rename { from: String },
    Enable(Attribute),
    Disable(Attribute),
    ConnectionLimit(Option<i32>),
    Password,
    Grant(RoleName),
    Revoke(Membership),
}

/// The changes in the order to make them. Those that give the role its name come first, as the rest use that name.
pub fn changes(spec: &Spec, claim: &Claim<'_>, password_state: impl Fn(&Role) -> PasswordState) -> Vec<Change> {
    let mut changes = Vec::new();
    let new_role = Role::default();
    let role = match claim {
        Claim::Missing => {
            changes.push(Change::Create);
            &new_role
        }
        Claim::Adopted(role) => {
            changes.push(Change::Adopt);
            role
        }
        Claim::Owned(role) => {
            if role.name != spec.name.as_str() {
                changes.push(Change::Rename { from: role.name.clone() });
            }
            role
        }
    };

    changes.extend(attribute_changes(spec, role));
    let connection_limit = spec.connection_limit.map(i32::from);
    if role.connection_limit != connection_limit {
        changes.push(Change::ConnectionLimit(connection_limit));
    }
    if let PasswordState::Stale = password_state(role) {
        changes.push(Change::Password);
    }
    changes.extend(membership_changes(spec, role));
    changes
}

fn attribute_changes(spec: &Spec, role: &Role) -> Vec<Change> {
    let mut changes = Vec::new();
    for attribute in Attribute::ALL {
        let is_wanted = match attribute {
            Attribute::Login => spec.login,
            Attribute::CreateDb => spec.createdb,
            // No spec gives these, and a role that was given one by hand can do more than its stack says.
            Attribute::CreateRole | Attribute::Superuser | Attribute::Replication | Attribute::BypassRls => false,
        };
        if role.attributes.contains(&attribute) != is_wanted {
            changes.push(if is_wanted { Change::Enable(attribute) } else { Change::Disable(attribute) });
        }
    }
    changes
}

fn membership_changes(spec: &Spec, role: &Role) -> Vec<Change> {
    let mut changes = Vec::new();
    for membership in &role.memberships {
        if !spec.member_of.iter().any(|group| group.as_str() == membership.group) {
            changes.push(Change::Revoke(membership.clone()));
        }
    }
    for group in &spec.member_of {
        if !role.memberships.iter().any(|membership| membership.group == group.as_str()) {
            changes.push(Change::Grant(group.clone()));
        }
    }
    changes
}

/// As a plan shows it.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create => write!(formatter, "create the role"),
            Self::Adopt => write!(formatter, "adopt the role"),
            Self::Rename { from } => write!(formatter, "rename the role from {from:?}"),
            Self::Enable(attribute) => write!(formatter, "give {}", attribute.keyword()),
            Self::Disable(attribute) => write!(formatter, "take away {}", attribute.keyword()),
            Self::ConnectionLimit(Some(limit)) => write!(formatter, "limit connections to {limit}"),
            Self::ConnectionLimit(None) => write!(formatter, "lift the connection limit"),
            Self::Password => write!(formatter, "change the password"),
            Self::Grant(group) => write!(formatter, "grant {group}"),
            Self::Revoke(membership) => write!(formatter, "revoke {:?}", membership.group),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(keys: Value, claim: Claim<'_>, password: PasswordState) -> Vec<String> {
        changes(&Spec::example(keys), &claim, |_| password).iter().map(Change::to_string).collect()
    }

    fn reporter() -> Role {
        Role {
            name: "reporter".to_owned(),
            attributes: [Attribute::Login].into(),
            connection_limit: Some(5),
            memberships: vec![Membership { group: "readers".to_owned(), grantor: "admin".to_owned() }],
            ..Role::default()
        }
    }

    #[test]
    fn a_role_that_matches_needs_no_change() {
        let keys = json!({ "login": true, "connectionLimit": 5, "memberOf": ["readers"] });
        assert!(plan(keys, Claim::Owned(&reporter()), PasswordState::Current).is_empty());
    }

    #[test]
    fn a_missing_role_is_created_before_it_is_altered() {
        let plan = plan(json!({ "login": true, "memberOf": ["readers"] }), Claim::Missing, PasswordState::Stale);
        assert_eq!(plan, ["create the role", "give LOGIN", "change the password", r#"grant "readers""#]);
    }

    #[test]
    fn a_role_is_renamed_before_it_is_altered() {
        let keys = json!({ "name": "analyst", "login": true, "connectionLimit": 0, "memberOf": ["readers"] });
        let plan = plan(keys, Claim::Owned(&reporter()), PasswordState::Current);
        assert_eq!(plan, [r#"rename the role from "reporter""#, "limit connections to 0"]);
    }

    #[test]
    fn what_the_spec_does_not_give_is_taken_away() {
        let role = Role { attributes: [Attribute::Superuser].into(), ..reporter() };
        let plan = plan(json!({}), Claim::Adopted(&role), PasswordState::Current);
        assert_eq!(plan, ["adopt the role", "take away SUPERUSER", "lift the connection limit", r#"revoke "readers""#]);
    }
}
