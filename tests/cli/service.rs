//! `serve` as a long-running service: connections, signals, health, and failing so as to be restarted.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use crate::gate::*;
use crate::sandbox::{Sandbox, assert_has};

const SERVE: &str = "--json serve --listen 127.0.0.1:0";

/// A gate under a shell's `limits`, with its standard error kept.
fn gate_under(sandbox: &Sandbox, limits: &str) -> Gate {
    let serve = sandbox.command(SERVE);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{limits}; exec \"$@\""), "sh"]);
    shell.arg(serve.get_program()).args(serve.get_args());
    shell.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Gate::spawn(shell.current_dir(sandbox.path("")).stderr(Stdio::piped()))
}

/// Waits for a gate to end by itself, and gives its exit code and standard error.
fn end_of(mut gate: Gate) -> (Option<i32>, String) {
    let mut said = String::new();
    gate.process.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    (gate.process.wait().unwrap().code(), said)
}

/// A connection that stays open between requests.
struct KeptAlive(BufReader<TcpStream>);

impl KeptAlive {
    fn to(gate: &Gate) -> Self {
        Self(BufReader::new(TcpStream::connect(&gate.address).unwrap()))
    }

    /// The status of a GET, or `None` if the gate has closed the connection.
    fn get(&mut self, path: &str, headers: &str) -> Option<u16> {
        let request = format!("GET {path} HTTP/1.1\r\nhost: g\r\n{headers}\r\n");
        self.0.get_mut().write_all(request.as_bytes()).ok()?;
        let lines = self.0.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).ok()?;
        head[0][9..12].parse().ok()
    }
}

#[test]
fn idle_connections_beyond_the_file_limit_starve_neither_the_ledger_nor_callers() {
    let sandbox = Sandbox::new();
    let gate = gate_under(&sandbox, "ulimit -n 96");
    let mut caller = KeptAlive::to(&gate);
    assert_eq!(caller.get("/metrics", &bearer(TOKEN)), Some(200));

    let mut strangers: Vec<_> = (0..150).map(|_| KeptAlive::to(&gate)).collect();
    for stranger in strangers.iter_mut().step_by(3) {
        // The gate may have closed it already.
        let _ = stranger.0.get_mut().write_all(b"POST /v1/decisions HTTP/1.1\r\nhost");
    }
    assert_eq!(gate.decide(&read("t"))["decision"], "allow");
    assert_eq!(caller.get("/v1/checkpoint", &bearer(TOKEN)), Some(200));
    assert_eq!(strangers[1].get("/healthz", ""), None);
    assert_eq!(gate.get("/healthz").0, 200);

    drop(strangers);
    assert_eq!(gate.stop(), Some(0));
    assert_eq!(sandbox.json("verify")["unsigned_events"], 0);
}

#[test]
fn idle_callers_make_room_too_but_a_request_under_way_is_never_cut() {
    let sandbox = Sandbox::new();
    let gate = gate_under(&sandbox, "ulimit -n 96");
    let body = read("slow").to_string();
    let mut slow = TcpStream::connect(&gate.address).unwrap();
    let headers = format!("expect: 100-continue\r\nconnection: close\r\n{}", bearer(TOKEN));
    let length = body.len();
    write!(slow, "POST /v1/decisions HTTP/1.1\r\ncontent-length: {length}\r\n{headers}\r\n")
        .unwrap();
    slow.peek(&mut [0]).unwrap();

    let mut callers = Vec::new();
    for _ in 0..150 {
        let mut caller = KeptAlive::to(&gate);
        assert_eq!(caller.get("/v1/checkpoint", &bearer(TOKEN)), Some(200));
        callers.push(caller);
    }
    assert_eq!(callers[0].get("/healthz", ""), None);
    assert_eq!(callers[149].get("/healthz", ""), Some(200));

    let mut answer = String::new();
    slow.write_all(body.as_bytes()).unwrap();
    slow.read_to_string(&mut answer).unwrap();
    assert_has(&answer, "\"decision\":\"allow\"");
}

#[test]
fn a_gate_that_cannot_record_allows_nothing() {
    let sandbox = Sandbox::new();
    let gate = Gate::spawn(sandbox.command(&format!("{SERVE} --shadow")).stderr(Stdio::piped()));
    // With the checkpoint's scratch name taken, the next signing fails as on a full disk.
    std::fs::create_dir(sandbox.path("ledger/checkpoint.partial")).unwrap();
    gate.decide(&read("t"));
    // Each of these is refused, or comes too late to find the gate there.
    for (route, body) in [
        ("GET /v1/checkpoint", String::new()),
        ("POST /v1/decisions", read("t").to_string()),
        ("GET /healthz", String::new()),
    ] {
        if let Ok((status, answer)) = exchange(&gate.address, route, &bearer(TOKEN), &body) {
            assert_eq!(status, 503, "{route}: {answer}");
            assert_has(&answer, "checkpoint");
        }
    }
    let (code, said) = end_of(gate);
    assert_eq!(code, Some(2));
    assert_has(&said, "the gate cannot record, so it has stopped: ledger/checkpoint");

    std::fs::remove_dir(sandbox.path("ledger/checkpoint.partial")).unwrap();
    assert_eq!(Gate::start(&sandbox, "--shadow").stop(), Some(0));
    assert_eq!(sandbox.events("decision").len(), 1);
    sandbox.ok("verify --recompute");
}

#[test]
fn a_call_that_the_journal_cannot_take_gets_503_and_every_answered_one_is_kept() {
    let sandbox = Sandbox::new();
    // No file may grow past a few megabytes, so writes fail as on a full disk.
    let gate = gate_under(&sandbox, "trap '' XFSZ; ulimit -f 6000");
    let mut noise = blake3::Hasher::new().finalize_xof();
    let mut answered = 0;
    loop {
        let mut bytes = vec![0; 200_000];
        noise.fill(&mut bytes);
        let mut question = read(&format!("t{answered}"));
        question["task"] = hex::encode(bytes).into();
        let body = question.to_string();
        match exchange(&gate.address, "POST /v1/decisions", &bearer(TOKEN), &body) {
            Ok((200, _)) => answered += 1,
            Ok((status, answer)) => break assert_eq!(status, 503, "{answer}"),
            Err(_) => break,
        }
    }
    let (code, said) = end_of(gate);
    assert_eq!(code, Some(2), "{said}");
    assert_has(&said, "the gate cannot record");

    assert_eq!(Gate::start(&sandbox, "").stop(), Some(0));
    assert!(answered > 0);
    assert_eq!(sandbox.events("decision").len(), answered);
    sandbox.ok("verify");
}

#[test]
fn a_hangup_does_not_end_it() {
    let sandbox = Sandbox::new();
    let gate = Gate::start(&sandbox, "");
    for _ in 0..2 {
        let id = gate.process.id().to_string();
        assert!(Command::new("kill").args(["-HUP", &id]).status().unwrap().success());
        assert_eq!(gate.decide(&read("t"))["decision"], "allow");
    }
    assert_eq!(gate.stop(), Some(0));
}

#[test]
fn counters_are_there_before_their_first_event() {
    let sandbox = Sandbox::new();
    let metrics = Gate::start(&sandbox, "").get("/metrics").1;
    for decision in ["allow", "block", "would_block", "replayed"] {
        assert_has(&metrics, &format!("gateledger_decisions_total{{decision=\"{decision}\"}} 0\n"));
    }
    for status in [400, 401, 403, 404, 405, 408, 409, 413, 429, 503] {
        assert_has(&metrics, &format!("gateledger_refusals_total{{status=\"{status}\"}} 0\n"));
    }
    assert_has(&metrics, "gateledger_outcomes_total 0\n");
}

#[test]
fn a_second_writer_is_told_to_stop_the_gate_and_not_to_wait_for_it() {
    let sandbox = Sandbox::new();
    let _gate = Gate::start(&sandbox, "");
    let said = sandbox.says(2, "repair", "`serve` or `mcp` holds the lock until you stop it");
    assert!(!said.contains("wait"), "{said}");
}

#[test]
fn a_journal_that_was_put_back_behind_sled_starts_no_gate_until_it_is_repaired() {
    let sandbox = Sandbox::new();
    let rows = [row("CHG1", "edge-1", OPEN, "1")];
    assert_eq!(Gate::with_rows(&sandbox, &rows, "").stop(), Some(0));
    sandbox.copy("ledger", "earlier");
    let gate = Gate::with_rows(&sandbox, &rows, "");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "allow approved");
    assert_eq!(gate.stop(), Some(0));
    std::fs::remove_file(sandbox.path("ledger/closed")).unwrap();
    sandbox.copy("earlier/journal", "ledger/journal");
    sandbox.write("ledger/checkpoint", sandbox.read("earlier/checkpoint"));

    // A supervisor would try again.
    for _ in 0..2 {
        let mut serve = sandbox.command("serve --listen 127.0.0.1:0 --approvals approvals.csv");
        let refused = serve.env("GATELEDGER_TOKEN", TOKEN).output().unwrap();
        assert_has(&String::from_utf8_lossy(&refused.stderr), "missing, though sled had them");
        assert!(refused.stdout.is_empty());
    }
    sandbox.ok("repair");
    let gate = Gate::with_rows(&sandbox, &rows, "");
    assert_eq!(gate.verdict(&change("t", "edge-1")), "block approval_used_up");
}
