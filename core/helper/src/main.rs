//! The helper program. Only callbridge starts it.

fn main() -> std::process::ExitCode {
    let Err(reason) = callbridge_helper::run();
    eprintln!("callbridge-helper: {reason}");
    std::process::ExitCode::from(2)
}
