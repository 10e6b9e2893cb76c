//! The `gateledger` command.

fn main() -> std::process::ExitCode {
    gateledger::cli::main()
}
