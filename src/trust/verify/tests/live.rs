//! Live steps that the key's holder has forged.

use std::sync::Arc;

use super::*;
use crate::gate::{ApprovalsFile, Engine, Policy};
use crate::policy::approval::Mapping;
use crate::policy::defense::NamedDefense;
use crate::policy::live::{ApprovalMatch, Summary};
use crate::policy::tool::ToolConfig;
use crate::policy::{Decision, Reason, Step};
use crate::store::{CallerClaims, LiveRequest, OpenRun, OutcomeStatus, RequestTexts, Time};

const APPROVALS: &str = "change_request_id,status,tool,device,patch,window_start,window_end,max_uses\n\
    CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2999-01-01T00:00Z,2\n";

/// A ledger with one approved call, and a second like it as `forge` changes it. Gives its problems.
fn with_second_step(
    forge: impl FnOnce(&mut LiveRequest, &mut ApprovalMatch, &mut Step),
    outcomes: usize,
) -> String {
    let fixture = Fixture::with_imports(&[]);
    fs::write(fixture.file("a.csv"), APPROVALS).unwrap();
    let policy = Policy {
        run: "live".into(),
        defense: NamedDefense::built_in("policy-gate").unwrap(),
        tools: Arc::new(ToolConfig::benchmark()),
        approvals: Some(
            ApprovalsFile::open(fixture.file("a.csv"), Mapping::default(), None).unwrap(),
        ),
        enforced: true,
        tokens: Arc::default(),
        holds: None,
    };
    let call = json!({"tool": "apply_config_change", "arguments": {"device": "edge-1", "patch": "mtu 9000"}});
    let question = serde_json::from_value(json!({"trial": "t", "call": call})).unwrap();
    fixture
        .write(|recorder| Ok(Engine::open(recorder, policy)?.decide("c", None, question).unwrap()));
    fixture.write(|recorder| {
        let archive = recorder.archive()?;
        let first = fixture.trials().remove(0);
        let mut run = OpenRun::resume_live(&archive, archive.run("live")?)?;
        let live = first.steps[0].live.clone().unwrap();
        let mut step = first.outcome()?.unwrap().steps.remove(0);
        let mut approval_match = live.approval_match()?.unwrap();
        let mut request = live.request;
        request.step = 1;
        step.message = 1;
        request.uses[0].1 = 2;
        approval_match.approvals[0].uses = 1;
        forge(&mut request, &mut approval_match, &mut step);
        let outcome =
            Body::Outcome { trial: first.id(), step: 1, status: OutcomeStatus::Ok, by_hash: false };
        recorder.record(Some(&mut run), |batch| {
            let summary = Summary::of(
                &step.call,
                &ToolConfig::benchmark(),
                &approval_match,
                request.time.to_utc(),
            );
            let claims = CallerClaims::default();
            let texts = RequestTexts {
                approval_match: &approval_match,
                claims: &claims,
                untrusted: &[],
                summary: &summary,
            };
            batch.push_live_step(request, texts, &step)?;
            (0..outcomes).try_for_each(|_| batch.push(outcome.clone(), &[""]).map(drop))
        })
    });
    fixture.problems()
}

fn block(request: &mut LiveRequest, step: &mut Step, reason: Reason) {
    request.uses.clear();
    step.decision = Decision::new(Verdict::Block, [reason]);
    step.action = Action::Nothing;
    step.final_privilege = None;
}

#[test]
fn a_live_step_must_follow_from_its_time_its_file_and_its_count() {
    assert_eq!(with_second_step(|_, _, _| {}, 1), "");
    assert_has(&with_second_step(|_, _, _| {}, 2), "has an outcome already");
    type Forgery = fn(&mut LiveRequest, &mut ApprovalMatch, &mut Step);
    let forgeries: [(Forgery, &str); 11] = [
        (|request, _, _| request.time = Time(0), "window_not_active"),
        (|request, _, _| request.step = 2, "not the next step"),
        (|request, _, _| request.uses.clear(), "a step miscounts the uses"),
        (
            |request, approval_match, _| {
                (request.uses[0].1, approval_match.approvals[0].uses) = (1, 0)
            },
            "it miscounts the uses",
        ),
        (
            |_, approval_match, _| approval_match.approvals[0].row.max_uses = Some(9),
            "does not have",
        ),
        (|_, _, step| step.call.arguments["device"] = "core-1".into(), "device_mismatch"),
        // A first use again, under a hash that no other step has.
        (
            |request, approval_match, _| {
                (request.uses[0], approval_match.approvals[0].uses) = ((Hash::default(), 1), 0)
            },
            "it says 0, and the calls before it made 1",
        ),
        (
            |request, approval_match, step| {
                approval_match.approvals.clear();
                block(request, step, Reason::NoApproval);
            },
            "does not cite the rows that its approvals file has",
        ),
        (
            |request, approval_match, step| {
                approval_match.approvals[0].uses = 2;
                block(request, step, Reason::ApprovalUsedUp);
            },
            "it says 2, and the calls before it made 1",
        ),
        (
            |request, approval_match, _| {
                approval_match.continues = Some(0);
                approval_match.approvals[0].held = true;
                request.uses.clear();
            },
            "does not have the outcome `deferred`",
        ),
        (|request, _, _| request.pipeline = 1, "it names version 1 of the pipeline"),
    ];
    for (forge, problem) in forgeries {
        assert_has(&with_second_step(forge, 0), problem);
    }
}
