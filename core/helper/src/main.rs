//! The helper program. Only callbridge starts it.

#[cfg(all(target_env = "musl", target_feature = "crt-static"))]
compile_error!("a static program cannot load a library; add `-C target-feature=-crt-static` to RUSTFLAGS");

fn main() -> std::process::ExitCode {
    let Err(reason) = callbridge_helper::run();
    eprintln!("callbridge-helper: {reason}");
    std::process::ExitCode::from(2)
}
