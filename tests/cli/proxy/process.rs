//! The proxy and its server as processes: signals, and a side that does not read.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command};
use std::time::Duration;

use super::session::proxy_for;
use crate::sandbox::Sandbox;

/// A server behind a wrapper, as `npx` starts one. It outlives its input, and tidies up on SIGTERM.
const WRAPPED: &str = r#"sh -c 'trap "touch tidied; exit" TERM; echo "{\"method\":\"up\"}"; while :; do sleep 0.1; done'; true"#;

fn once_it_is_up(sandbox: &Sandbox, script: &str) -> Child {
    let mut proxy = proxy_for(sandbox, "", script);
    BufReader::new(proxy.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    proxy
}

fn terminate(process: &Child) {
    assert!(Command::new("kill").arg(process.id().to_string()).status().unwrap().success());
}

#[test]
fn a_signal_reaches_the_servers_whole_group_and_the_ledger_closes() {
    let sandbox = Sandbox::new();
    let mut proxy = once_it_is_up(&sandbox, WRAPPED);
    let _input = proxy.stdin.take();
    terminate(&proxy);
    assert_eq!(proxy.wait().unwrap().code(), Some(0));
    assert!(sandbox.path("tidied").exists());
    assert_eq!(sandbox.json("verify")["sled_checked"], true);
}

#[test]
fn a_server_that_outlives_its_input_is_terminated_and_then_killed() {
    let sandbox = Sandbox::new();
    assert_eq!(once_it_is_up(&sandbox, WRAPPED).wait().unwrap().code(), Some(0));
    assert!(sandbox.path("tidied").exists());

    let deaf =
        r#"trap "" TERM; echo $$ > pid; echo '{"method":"up"}'; while :; do sleep 0.1; done"#;
    assert_eq!(once_it_is_up(&sandbox, deaf).wait().unwrap().code(), Some(0));
    let pid = String::from_utf8(sandbox.read("pid")).unwrap();
    assert!(!std::path::Path::new("/proc").join(pid.trim()).exists());
}

#[test]
fn a_client_that_has_stopped_reading_does_not_keep_the_proxy_from_ending() {
    let sandbox = Sandbox::new();
    let long = r#"printf '{"method":"up"}\n{"method":"%0200000d"}\n{"method":"x","params":"sent"}\n' 0; exec sleep 600"#;
    let mut proxy = once_it_is_up(&sandbox, long);
    while !sandbox.ok("--json log --texts").contains("sent") {}
    let _input = proxy.stdin.take();
    terminate(&proxy);
    assert_eq!(proxy.wait().unwrap().code(), Some(0));
}

#[test]
fn a_flood_waits_in_its_sender() {
    let sandbox = Sandbox::new();
    let mut proxy = once_it_is_up(&sandbox, r#"echo '{"method":"up"}'; exec sleep 600"#);
    let mut input = proxy.stdin.take().unwrap();
    let line = format!("{{\"method\":\"x\",\"params\":\"{}\"}}\n", "x".repeat(1 << 20));
    let (sender, sent) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        while input.write_all(line.as_bytes()).is_ok() && sender.send(()).is_ok() {}
    });
    let megabytes =
        (0..40).take_while(|_| sent.recv_timeout(Duration::from_secs(2)).is_ok()).count();
    terminate(&proxy);
    proxy.wait().unwrap();
    assert!(megabytes < 12, "it took {megabytes} MB that the server never read");
}
