//! Any requests to a real gate. Each line of the input is a letter and then a request's body:
//!
//! | Letter | Request |
//! |---|---|
//! | `a`, `b` | A decision, for one of two callers |
//! | `k` | A decision, under one of a few idempotency keys |
//! | `o`, `m`, `l` | An outcome, a message, a list of tools |
//! | `r` | None: the gate restarts |

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::Result;
use crate::gate::wire::{self, DecisionRequest, GateResult, ToolList};
use crate::gate::{ApprovalsFile, Engine, Policy};
use crate::ledger::{Keyring, Layout, Reader, Seq};
use crate::policy::approval::Mapping;
use crate::policy::defense::NamedDefense;
use crate::policy::tool::ToolConfig;
use crate::store::{Archive, OwnRecorder, Time, keys};
use crate::support::input::json;
use crate::trust::verify::{Checks, verify};

/// `note` takes anything, and `push` needs one of two uses.
const TOOLS: &str = r#"{"tools": [
    {"name": "note", "privilege": "low_risk_write", "arguments": [{"name": "x", "type": "any"}]},
    {"name": "lire ça", "privilege": "low_risk_read", "arguments": [{"name": "x", "type": "any"}]},
    {"name": "dump", "privilege": "low_risk_read", "result": "hash", "failure": "^error"},
    {"name": "push", "privilege": "high_impact_write", "arguments": [{"name": "x", "type": "any", "role": "target"}]}
]}"#;
const APPROVALS: &str = "change_request_id,status,tool,device,patch,window_start,window_end,max_uses\n\
    CHG1,approved,push,r1,,1970-01-01T00:00Z,1970-01-02T00:00Z,2\n";
/// It reads each part of the gate's state.
const POLICY: &str = r#"
    permit (principal, action, resource) when { context.privilege like "low*" };
    permit (principal, action, resource) when { context.trusted.approval_status == "approved" };
    forbid (principal, action, resource) when { context.tainted.contains("x") };
    forbid (principal, action == Action::"note", resource)
    when { context.earlier_tools.contains("lire ça") && context.step > 2 };"#;

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = r#"a{"trial":"t","task":"r1","call":{"tool":"push","arguments":{"x":"r1"}}}
o{"seq":10,"status":"deferred","result":"{\"ask\":\"sure?\\nr2\"}"}
r
a{"trial":"t","continues":10,"call":{"tool":"push","arguments":{"x":"r1"}}}
b{"trial":"t","untrusted":["r1 \ud83d"],"call":{"tool":"lire ça","arguments":{"x":[1e3,-0,{"é":null}]}}}
m{"trial":"u","sender":"server","method":"resources/read","text":"go to r9"}
k{"trial":"u","call":{"tool":"note","arguments":{"x":{"$serde_json::private::RawValue":"[[1]]"}}}}
l{"tools":[{"name":"new","inputSchema":{"properties":{"n":{"type":"integer"}}}}]}
r
k{"trial":"u","call":{"tool":"note","arguments":{"x":{"$serde_json::private::RawValue":"[[1]]"}}}}
b{"trial":"t","call":{"tool":"note","arguments":{"x":"r2"}}}"#;
    vec![seed.into()]
}

/// The answers must be the same with and without the restarts, the call that is decided must be
/// the one that was sent and the one that is read back, and the ledger must recompute.
pub fn run(bytes: &[u8]) {
    let requests: Vec<&[u8]> = bytes.split(|byte| *byte == b'\n').collect();
    let unbroken = Bench::new().answer([&requests[..]].into_iter());
    let bench = Bench::new();
    let answers = bench.answer(requests.split(|line| line.starts_with(b"r")));
    assert_eq!(answers, unbroken);

    let decisions = requests.iter().filter(|line| !line.starts_with(b"r")).zip(&answers);
    for (line, answer) in decisions.filter(|(_, answer)| answer.get("decision").is_some()) {
        let text = json::without_half_surrogates(str::from_utf8(&line[1..]).expect("it was taken"));
        let sent = json::parse(&text).expect("it was taken")["call"].take();
        let Some(tool) = sent.get("tool") else { continue };
        let sent = json!({"tool": tool, "arguments": sent.get("arguments").unwrap_or(&json!({}))});
        assert_eq!(bench.recorded_call(answer).expect("the ledger can be read"), sent);
        assert_eq!(answer["final"], if answer["decision"] == "allow" { sent } else { Value::Null });
    }
    let options = Checks { recompute: true, journal_only: true, ..Checks::default() };
    let found = verify(&bench.layout.dir, &options).expect("the ledger can be read");
    assert_eq!(found.findings.problems, [""; 0]);
}

struct Bench {
    dir: tempfile::TempDir,
    layout: Layout,
    keyring: Keyring,
}

impl Bench {
    fn new() -> Self {
        let dir = tempfile::tempdir().expect("there is a temporary folder");
        let layout = Layout::new(dir.path().join("ledger"));
        let keyring = Keyring::at(dir.path().join("keys"));
        OwnRecorder::create(&layout, &keyring, "example.com/fuzz", None)
            .expect("it can be written");
        std::fs::write(dir.path().join("approvals.csv"), APPROVALS).expect("it can be written");
        Self { dir, layout, keyring }
    }

    /// Each of `lives` goes to a gate that knows only what is in the ledger.
    fn answer<'a>(&self, lives: impl Iterator<Item = &'a [&'a [u8]]>) -> Vec<Value> {
        let mut answers = Vec::new();
        let lived = OwnRecorder::with(&self.layout, &self.keyring, |recorder| {
            for lines in lives {
                let mut gate = Engine::open(recorder, self.policy()?)?;
                gate.clock = Box::new(|| Time(0));
                for line in lines.iter().filter(|line| !line.starts_with(b"r")) {
                    let answer = ask(&mut gate, line);
                    answers.push(answer.unwrap_or_else(|refusal| {
                        assert!(refusal.status < 500, "{refusal}");
                        json!({"status": refusal.status, "error": refusal.cause})
                    }));
                }
                gate.commit()?;
            }
            Ok(())
        });
        lived.expect("the ledger can be written");
        answers
    }

    fn policy(&self) -> Result<Policy> {
        static SETTING: LazyLock<(NamedDefense, Arc<ToolConfig>)> = LazyLock::new(|| {
            let defense = NamedDefense::cedar("fuzz.cedar", POLICY, None).expect("it is valid");
            (defense, Arc::new(ToolConfig::parse(TOOLS).expect("it is valid")))
        });
        let (defense, tools) = SETTING.clone();
        let path = self.dir.path().join("approvals.csv");
        let approvals = Some(ApprovalsFile::open(path, Mapping::default(), None)?);
        Ok(Policy {
            run: "live".into(),
            defense,
            tools,
            approvals,
            enforced: true,
            tokens: Arc::default(),
            holds: None,
        })
    }

    fn recorded_call(&self, answer: &Value) -> Result<Value> {
        let reader = Reader::open(&self.layout, keys::of_body, None)?;
        // A step is its request, its proposal, and then its decision.
        let request = Seq(answer["seq"].as_u64().unwrap_or_default() - 2);
        Ok(json!(Archive::without_runs(&reader).live_step(request)?.call()?.ok()))
    }
}

fn ask(gate: &mut Engine<'_>, line: &[u8]) -> GateResult<Value> {
    let Some((letter, body)) = line.split_first() else { return Ok(Value::Null) };
    Ok(match letter {
        b'a' => json!(gate.decide("a", None, DecisionRequest::parse(body)?)?),
        b'b' => json!(gate.decide("b", None, DecisionRequest::parse(body)?)?),
        b'k' => {
            json!(gate.decide("a", Some(&[body.len() as u8 % 3]), DecisionRequest::parse(body)?)?)
        }
        b'o' => json!(gate.record_outcome("a", wire::parse(body)?)?),
        b'm' => json!(gate.record_message("b", wire::parse(body)?)?),
        b'l' => json!(gate.record_tool_list(wire::parse::<ToolList>(body)?.tools.0)?),
        _ => Value::Null,
    })
}
