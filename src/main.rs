//! The `sower` command.

/// It gives back what a burst of work has used. The system's allocator keeps that.
#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    sower::Program::default().main()
}
