//! The `weir` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Tables that have doubled leave much memory behind, which the allocator would keep for seconds.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    weir::cli::main()
}
