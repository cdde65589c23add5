//! What the executor does when it cannot, or must not, reach Postgres.

use std::net::TcpListener;

use serde_json::{Value, json};
use shipway_conformance::executor::{Bench, FakeInside, SECRET};
use shipway_exec_postgres_role::PostgresRoleExecutor;

fn spec(password: &str) -> Value {
    json!({
        "cluster": { "host": "postgres", "port": 5432, "user": "admin", "password": SECRET },
        "name": "reporter",
        "password": password,
    })
}

#[tokio::test]
async fn a_failed_login_names_the_server_and_the_user() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let inside = FakeInside::default().service("postgres", 5432, listener.local_addr().unwrap());
    std::thread::spawn(move || drop(listener.accept()));

    let error = Bench::new(PostgresRoleExecutor).inside(inside).preview(&spec(SECRET)).await.unwrap_err();
    assert!(error.to_string().contains(r#"cannot log in to postgres:5432 as "admin""#), "{error}");
}

#[tokio::test]
async fn an_empty_password_is_refused() {
    let error = Bench::new(PostgresRoleExecutor).preview(&spec("")).await.unwrap_err();
    assert!(error.to_string().contains("password is empty"), "{error}");
}
