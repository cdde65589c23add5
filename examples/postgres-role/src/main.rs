fn main() -> std::process::ExitCode {
    shipway::main(shipway::built_in_targets().with_executor(shipway_exec_postgres_role::PostgresRoleExecutor))
}
