//! The statements that change a role. These take no parameters in Postgres, so all of the user's text is quoted here.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::password::scram_sha_256;
use shipway_exec::Text;

use crate::change::Change;
use crate::ownership::Mark;
use crate::spec::Spec;

/// How Postgres writes that a role has no connection limit.
pub const NO_LIMIT: i32 = -1;

pub fn for_change(change: &Change, spec: &Spec, mark: &Mark) -> String {
    let role = escape_identifier(spec.name.as_str());
    let set_mark = format!("COMMENT ON ROLE {role} IS {}", escape_literal(mark.as_str()));
    match change {
        Change::Create => format!("CREATE ROLE {role}; {set_mark}"),
        Change::Adopt => set_mark,
        Change::Rename { from } => format!("ALTER ROLE {} RENAME TO {role}", escape_identifier(from)),
        Change::Enable(attribute) => format!("ALTER ROLE {role} {}", attribute.keyword()),
        Change::Disable(attribute) => format!("ALTER ROLE {role} NO{}", attribute.keyword()),
        Change::ConnectionLimit(limit) => format!("ALTER ROLE {role} CONNECTION LIMIT {}", limit.unwrap_or(NO_LIMIT)),
        Change::Password => format!("ALTER ROLE {role} PASSWORD {}", verifier_literal(spec.password.as_ref())),
        Change::Grant(group) => format!("GRANT {} TO {role}", escape_identifier(group.as_str())),
        Change::Revoke(membership) => {
            let group = escape_identifier(&membership.group);
            // Without the grantor, a membership that another role granted would stay, with only a warning.
            let grantor = escape_identifier(&membership.grantor);
            format!("REVOKE {group} FROM {role} GRANTED BY {grantor}")
        }
    }
}

pub fn drop_role(name: &str) -> String {
    format!("DROP ROLE IF EXISTS {}", escape_identifier(name))
}

/// The password is hashed here, so the server never sees it and cannot log it.
fn verifier_literal(password: Option<&Text>) -> String {
    match password {
        Some(password) => escape_literal(&scram_sha_256(password.expose().as_bytes())),
        None => "NULL".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::role::Membership;

    fn sql(change: Change, keys: Value) -> String {
        for_change(&change, &Spec::example(keys), &Mark::example())
    }

    #[test]
    fn a_role_is_marked_as_it_is_created() {
        assert_eq!(sql(Change::Create, json!({})), r#"CREATE ROLE "reporter"; COMMENT ON ROLE "reporter" IS 'ours'"#);
    }

    #[test]
    fn quotes_in_names_stay_text() {
        let keys = json!({ "name": r#"a"; --"# });
        let rename = Change::Rename { from: r#"b"\"#.to_owned() };
        let grant = Change::Grant(r#"c""#.to_owned().try_into().unwrap());
        let revoke = Change::Revoke(Membership { group: r#"d""#.to_owned(), grantor: r#"e""#.to_owned() });
        assert_eq!(sql(rename, keys.clone()), r#"ALTER ROLE "b""\" RENAME TO "a""; --""#);
        assert_eq!(sql(grant, keys.clone()), r#"GRANT "c""" TO "a""; --""#);
        assert_eq!(sql(revoke, keys), r#"REVOKE "d""" FROM "a""; --" GRANTED BY "e""""#);
        assert_eq!(drop_role(r#"a"; --"#), r#"DROP ROLE IF EXISTS "a""; --""#);
    }

    #[test]
    fn a_password_is_sent_only_as_a_verifier() {
        let statement = sql(Change::Password, json!({ "password": r"it's a \secret" }));
        assert!(statement.starts_with(r#"ALTER ROLE "reporter" PASSWORD 'SCRAM-SHA-256$"#));
        assert!(!statement.contains("secret"));
    }

    #[test]
    fn a_password_that_left_the_spec_is_cleared() {
        assert_eq!(sql(Change::Password, json!({})), r#"ALTER ROLE "reporter" PASSWORD NULL"#);
    }
}
