fn main() -> std::process::ExitCode {
    shipway::main(shipway::built_in_targets())
}
