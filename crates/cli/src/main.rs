/// Plans and state are many small JSON values, and musl's own allocator is slow with those.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    shipway::main(shipway::built_in_targets())
}
