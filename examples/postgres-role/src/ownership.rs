//! Decides which role is the op's own.
//!
//! The proof is a comment on the role, which is written in the transaction that creates it. The state could not prove
//! it: a run may be killed before it records the role, and someone may drop the role and make another of its name.

use shipway_exec::{Error, Result, Run};

use crate::role::Role;
use crate::spec::Spec;

/// The comment that says which op a role belongs to.
pub struct Mark(String);

impl Mark {
    pub fn of(run: &Run<'_>) -> Self {
        Self(format!("Managed by Shipway: {} of {}", run.op().id, run.deployment().id()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_on(&self, role: &Role) -> bool {
        role.comment.as_deref() == Some(self.as_str())
    }
}

/// What to do if a role that is not the op's own has the spec's name.
#[derive(Clone, Copy)]
pub enum Foreign {
    Refuse,
    Adopt,
}

/// The role that the op may change.
pub enum Claim<'a> {
    Missing,
    /// It has the op's mark, and may have another name than the spec's.
    Owned(&'a Role),
    Adopted(&'a Role),
}

pub fn claim<'a>(spec: &Spec, roles: &'a [Role], mark: &Mark, foreign: Foreign) -> Result<Claim<'a>> {
    let name = &spec.name;
    // `--adopt` covers a whole run, so it may have been meant for something else, and this mistake locks everyone out.
    if name.as_str() == spec.cluster.user {
        return Err(Error::refused(format!("role {name} is the one that Shipway logs in as"))
            .hint("give the role another `name`"));
    }

    let namesake = roles.iter().find(|role| role.name == name.as_str() && !mark.is_on(role));
    match (owned(roles, mark)?, namesake, foreign) {
        (None, None, _) => Ok(Claim::Missing),
        (Some(own), None, _) => Ok(Claim::Owned(own)),
        (None, Some(namesake), Foreign::Adopt) => Ok(Claim::Adopted(namesake)),
        (None, Some(_), Foreign::Refuse) => Err(Error::refused(format!("role {name} exists, and is not this op's"))
            .hint("give the role another `name`, or pass --adopt. An adopted role is dropped when the op is removed")),
        (Some(own), Some(_), _) => Err(Error::refused(format!("cannot rename role {:?}: {name} exists", own.name))
            .hint("give the role another `name`, or drop the role that has this one")),
    }
}

/// The role that has the mark, under whatever name.
pub fn owned<'a>(roles: &'a [Role], mark: &Mark) -> Result<Option<&'a Role>> {
    let marked: Vec<&Role> = roles.iter().filter(|role| mark.is_on(role)).collect();
    match marked[..] {
        [] => Ok(None),
        [role] => Ok(Some(role)),
        [first, second, ..] => {
            Err(Error::refused(format!("roles {:?} and {:?} both have this op's comment", first.name, second.name))
                .hint("clear the copy with COMMENT ON ROLE … IS NULL"))
        }
    }
}

#[cfg(test)]
impl Mark {
    pub fn example() -> Self {
        Self("ours".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn role(name: &str, comment: Option<&str>) -> Role {
        Role { name: name.to_owned(), comment: comment.map(str::to_owned), ..Role::default() }
    }

    fn claim_name<'a>(name: &str, roles: &'a [Role], foreign: Foreign) -> Result<Claim<'a>> {
        claim(&Spec::example(json!({ "name": name })), roles, &Mark::example(), foreign)
    }

    #[test]
    fn the_marked_role_is_found_under_another_name() {
        let roles = [role("old", Some("ours"))];
        assert!(matches!(claim_name("new", &roles, Foreign::Refuse), Ok(Claim::Owned(role)) if role.name == "old"));
    }

    #[test]
    fn a_foreign_role_is_neither_claimed_nor_dropped() {
        for comment in [None, Some("another op's")] {
            let roles = [role("reporter", comment)];
            assert!(claim_name("reporter", &roles, Foreign::Refuse).is_err());
            assert!(owned(&roles, &Mark::example()).unwrap().is_none());
        }
    }

    #[test]
    fn a_foreign_role_is_adopted_on_request() {
        let roles = [role("reporter", None)];
        assert!(matches!(claim_name("reporter", &roles, Foreign::Adopt), Ok(Claim::Adopted(_))));
    }

    #[test]
    fn the_user_that_shipway_logs_in_as_is_never_adopted() {
        assert!(claim_name("admin", &[role("admin", None)], Foreign::Adopt).is_err());
    }

    #[test]
    fn a_rename_never_replaces_a_foreign_role() {
        let roles = [role("old", Some("ours")), role("new", None)];
        assert!(claim_name("new", &roles, Foreign::Adopt).is_err());
    }

    #[test]
    fn a_copied_mark_is_an_error() {
        let roles = [role("one", Some("ours")), role("two", Some("ours"))];
        assert!(owned(&roles, &Mark::example()).is_err());
    }
}
