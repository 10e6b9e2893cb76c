//! Approvers who sign, with keys that `ssh-keygen` makes and checks.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::approvers::{entry, token_of, write_tokens};
use crate::gate::{Gate, change};
use crate::sandbox::{Sandbox, assert_has, printed};

fn ssh_keygen(sandbox: &Sandbox, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new("ssh-keygen");
    command.args(arguments).current_dir(sandbox.path(".")).env_remove("SSH_AUTH_SOCK");
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = process.wait_with_output().unwrap();
    assert!(output.status.success(), "ssh-keygen {arguments:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn public_key(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(&format!("{name}.pub"))).unwrap().trim().into()
}

/// `ann`, `bob` and `cy` have a key each, of three types, and `dee` has none.
fn start(sandbox: &Sandbox, options: &str) -> Gate {
    let mut tokens = entry("dee", "approver");
    let mut signers = String::from("# The change board\n");
    for (name, kind) in [("ann", "ed25519"), ("bob", "ecdsa"), ("cy", "rsa")] {
        if !sandbox.path(name).exists() {
            ssh_keygen(sandbox, &["-q", "-t", kind, "-N", "", "-C", "a test key", "-f", name], "");
        }
        let key = public_key(sandbox, name);
        tokens += &entry(name, "approver").replace(" }", &format!(", key = \"{key}\" }}"));
        signers += &format!("{name},{name}@example.com namespaces=\"git,gateledger\" {key}\n");
    }
    write_tokens(sandbox, &tokens);
    sandbox.write("signers", signers);
    Gate::start(sandbox, &format!("--tokens tokens.toml --hold {options}"))
}

fn statement(gate: &Gate, hold: u64, verdict: &str) -> String {
    let (_, shown) = gate.as_caller("ann", &format!("GET /v1/holds/{hold}"), &json!({}));
    shown["statements"][verdict].as_str().unwrap().into()
}

fn sign(sandbox: &Sandbox, key: &str, namespace: &str, statement: &str) -> Value {
    json!({"signature": ssh_keygen(sandbox, &["-q", "-Y", "sign", "-n", namespace, "-f", key], statement)})
}

#[track_caller]
fn approve(sandbox: &Sandbox, gate: &Gate, name: &str, hold: u64) {
    let line = format!("approve {hold} --gate http://{} --sign {name}", gate.address);
    let output = sandbox.command(&line).env("GATELEDGER_TOKEN", token_of(name)).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
}

#[test]
fn a_signature_counts_only_for_its_own_signer_ledger_hold_and_verdict() {
    let sandbox = Sandbox::new();
    let gate = start(&sandbox, "");
    let asked = change("t", "edge-1");
    let [hold, other_hold] = [&asked, &change("u", "edge-1")].map(|it| gate.held(it));
    let right = statement(&gate, hold, "approve");
    let elsewhere = Sandbox::new();
    assert!(right.contains(&sandbox.vkey));
    for wrong in [
        json!({}),
        json!({"signature": ""}),
        json!({"signature": "-----BEGIN SSH SIGNATURE-----\nAAAA\n-----END SSH SIGNATURE-----"}),
        sign(&sandbox, "bob", "gateledger", &right),
        sign(&sandbox, "ann", "git", &right),
        sign(&sandbox, "ann", "gateledger", &statement(&gate, hold, "reject")),
        sign(&sandbox, "ann", "gateledger", &statement(&gate, other_hold, "approve")),
        sign(&sandbox, "ann", "gateledger", &right.replace(&sandbox.vkey, &elsewhere.vkey)),
        sign(&sandbox, "ann", "gateledger", &right.replace("9000", "1500")),
    ] {
        let (status, said) =
            gate.as_caller("ann", &format!("POST /v1/holds/{hold}/approve"), &wrong);
        assert_eq!(status, 403, "{wrong}: {said}");
        assert_eq!(gate.held(&asked), hold);
    }
    approve(&sandbox, &gate, "ann", hold);
    assert!(gate.allows(&asked));
    gate.stop();

    let log = sandbox.ok("--json log --texts");
    let mut events = log.lines().map(|line| line.parse::<Value>().unwrap());
    let answer = events.find(|event| event["kind"] == "hold_answer").unwrap();
    sandbox.write("answer.sig", answer["texts"][1].as_str().unwrap());
    let check =
        ["-Y", "verify", "-f", "signers", "-I", "ann", "-n", "gateledger", "-s", "answer.sig"];
    assert_has(&ssh_keygen(&sandbox, &check, &right), "Good");
}

#[test]
fn the_auditors_own_file_says_whose_signatures_count() {
    let sandbox = Sandbox::new();
    let gate = start(&sandbox, "--quorum 3");
    let hold = gate.held(&change("t", "edge-1"));
    ["ann", "bob", "cy"].into_iter().for_each(|name| approve(&sandbox, &gate, name, hold));
    assert!(gate.allows(&change("t", "edge-1")));
    gate.stop();
    sandbox.ok("audit --format evidence --out e");
    for path in ["ledger", "e"] {
        sandbox.says(
            0,
            &format!("verify {path} --allowed-signers signers"),
            "1 hold, with 3 approvals",
        );
    }

    let good = String::from_utf8(sandbox.read("signers")).unwrap();
    for changed in [
        good.replace("cy,cy@", "eve,eve@"),
        good.replace("cy,cy@", "*,!cy,cy@"),
        good.replace("git,gateledger", "git"),
        good.replace("namespaces=", "valid-before=\"20200101Z\",namespaces="),
        good.replace("namespaces=", "cert-authority,namespaces="),
        good.replace(&public_key(&sandbox, "cy"), &public_key(&sandbox, "ann")),
    ] {
        sandbox.write("changed", &changed);
        sandbox.says(1, "verify e --allowed-signers changed", "do not list under that name");
    }
    sandbox.write("changed", format!("{good}eve not-a-key\n"));
    sandbox.says(2, "verify e --allowed-signers changed", "changed: line 5");

    let gate = start(&sandbox, "");
    let hold = gate.held(&change("u", "edge-1"));
    assert_eq!(gate.answer("dee", "approve", hold), "approved");
    gate.stop();
    sandbox.ok("verify --recompute");
    sandbox.says(1, "verify --allowed-signers signers", "`dee` to hold");
}

#[test]
fn one_key_is_one_person_under_any_name() {
    let sandbox = Sandbox::new();
    let gate = start(&sandbox, "--quorum 2");
    let hold = gate.held(&change("t", "edge-1"));
    approve(&sandbox, &gate, "ann", hold);
    let signed = sign(&sandbox, "ann", "gateledger", &statement(&gate, hold, "approve"));
    gate.stop();

    let tokens = String::from_utf8(sandbox.read("tokens.toml")).unwrap();
    // A new name and a new token: only the key is the same.
    sandbox.write("tokens.toml", tokens.replace("ann = ", "anne = ").replace("ann-", "anne-"));
    let gate = Gate::start(&sandbox, "--tokens tokens.toml --hold --quorum 2");
    let (status, said) = gate.as_caller("anne", &format!("POST /v1/holds/{hold}/approve"), &signed);
    assert_eq!((status, &said["error"]), (403, &json!("this key has approved already, as `ann`")));
}
