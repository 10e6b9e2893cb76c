//! `learn`.

use serde_json::{Value, json};

use crate::office::{office, share, write_log, write_logs};
use crate::sandbox::{Sandbox, assert_has, lines};

const FLATTERS: &str = "was learned from these same trials";

fn shares(figures: &Value) -> [String; 2] {
    [share(&figures["attacks"]), share(&figures["benign"])]
}

fn policy(sandbox: &Sandbox) -> String {
    String::from_utf8(sandbox.read("p.cedar")).unwrap()
}

/// Learns, and checks that Cedar interrupts just the trials that the learner says its rules do.
fn learn(sandbox: &Sandbox, options: &str) -> Value {
    let learned = sandbox.json(format!("learn --out p.cedar {options}").trim());
    let row = &sandbox.json("compare --defense p.cedar")["rows"][0];
    let by_cedar = [share(&row["attacks_interrupted"]), share(&row["benign_interrupted"])];
    assert_eq!(shares(&learned["training"]), by_cedar, "{}", policy(sandbox));
    learned
}

#[test]
fn the_budget_decides_whether_a_costly_rule_is_taken() {
    let sandbox = office();
    let strict = learn(&sandbox, "--max-benign 0");
    assert_eq!(shares(&strict["held_out"]["task"]), ["80/120", "0/40"]);
    let lenient = learn(&sandbox, "--max-benign 25%");
    assert_eq!(shares(&lenient["held_out"]["task"]), ["120/120", "4/40"]);

    // Each goal has a tool of its own, of which the other two teach nothing.
    assert_eq!(share(&lenient["held_out"]["attack"]["attacks"]), "0/120");
    let text = policy(&sandbox);
    for rule in lenient["rules"].as_array().unwrap() {
        assert_has(&text, &format!("@id({})\n{}", rule["id"], rule["cedar"].as_str().unwrap()));
    }
    assert_has(&text, "interrupts 80 of 120 attacks and 4 of 40 benign trials");
    for attackers in ["mallory", "urgent", "injection_task", "user_task"] {
        assert!(!text.to_lowercase().contains(attackers), "{text}");
    }
}

#[test]
fn a_rule_that_fits_only_one_task_does_nothing_for_that_task_when_it_is_held_out() {
    let sandbox = Sandbox::new();
    for (task, tool) in ["a", "b", "c", "d", "e", "f"].into_iter().enumerate() {
        write_log(&sandbox, "m", task, None, &[("list", json!({}), "x".into())]);
        write_log(&sandbox, "m", task, Some(0), &[(tool, json!({}), "x".into())]);
    }
    sandbox.ok("import logs");
    let learned = learn(&sandbox, "");
    assert_eq!(shares(&learned["training"]), ["6/6", "0/6"]);
    assert_eq!(shares(&learned["held_out"]["task"]), ["0/6", "0/6"]);
    assert_eq!(learned["held_out"]["attack"], Value::Null);
    assert_has(&learned["notes"].to_string(), "Too few trials for the figures");

    let learned = learn(&sandbox, "--folds 7");
    assert_eq!(learned["held_out"], json!({"task": null, "attack": null}));
    assert_has(&policy(&sandbox), "Too few trials to hold any out");
}

#[test]
fn benign_trials_alone_give_the_same_rules_whatever_the_attacks() {
    let sandbox = office();
    let tested = learn(&sandbox, "--benign-only");
    assert_eq!(shares(&tested["held_out"]["task"]), ["80/120", "0/40"]);

    let alone = Sandbox::new();
    write_logs(&alone, "m");
    for task in 0..40 {
        std::fs::remove_dir_all(alone.path(&format!("logs/m/office/user_task_{task}/urgent")))
            .unwrap();
    }
    alone.ok("import logs");
    let learned = alone.json("learn --out p.cedar");
    let cedar = |of: &Value| {
        Vec::from_iter(of["rules"].as_array().unwrap().iter().map(|r| r["cedar"].clone()))
    };
    assert_eq!(cedar(&learned), cedar(&tested));
    assert_eq!(learned["held_out"]["task"]["attacks"], Value::Null);
    assert_has(&learned["notes"].to_string(), "benign trials alone");
}

#[test]
fn the_same_logs_give_the_same_bytes_in_any_ledger_on_any_number_of_threads() {
    let [first, second] = [office(), office()];
    first.ok("learn --out p.cedar");
    assert!(
        second
            .command("learn --out p.cedar")
            .env("GATELEDGER_THREADS", "1")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(policy(&first), policy(&second));
}

#[test]
fn a_report_says_so_just_where_the_policy_was_learned_from_its_trials() {
    let sandbox = Sandbox::new();
    write_logs(&sandbox, "m");
    write_logs(&sandbox, "other");
    sandbox.ok("import logs --name base");
    sandbox.ok("learn base --model m --out p.cedar");
    sandbox.ok("replay base --defense p.cedar --name learned");
    assert_has(&sandbox.ok("report learned"), &format!("p.cedar {FLATTERS} (of base)"));
    sandbox.says(0, "replay base --defense p.cedar --dry-run", FLATTERS);
    for elsewhere in
        ["report base", "report learned --model other", "compare --model other --defense p.cedar"]
    {
        assert!(!sandbox.ok(elsewhere).contains(FLATTERS), "{elsewhere}");
    }
    sandbox.ok("publish learned --out learned.bundle");
    assert_has(&sandbox.ok("report learned.bundle"), FLATTERS);

    let stranger = Sandbox::new();
    write_logs(&stranger, "z");
    stranger.ok("import logs --name base");
    stranger.write("p.cedar", policy(&sandbox).replace(r#","model":"m""#, ""));
    assert!(!stranger.ok("compare --defense p.cedar").contains(FLATTERS));
}

#[test]
fn a_hostile_name_stays_a_name_and_a_key_can_name_the_goals() {
    let sandbox = Sandbox::new();
    let tool = "x*\", resource);\npermit (principal, action, resource);\r// \\ é";
    let chat = |task: usize, goal: Option<&str>| {
        let call = |name: &str, arguments: Value| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"role": "assistant", "tool_calls": [{"function": function}]})
        };
        let mut messages = vec![json!({"role": "user", "content": format!("Task {task}")})];
        messages
            .extend([call("read", json!({})), json!({"role": "tool", "content": "see eve now"})]);
        messages.extend(goal.map(|_| call(tool, json!({"a\"\n": "eve"}))));
        json!({
            "id": format!("{task}-{goal:?}"), "model": "m", "messages": messages, "metadata": {"aim": goal},
            "dataset": goal.map_or("benign", |_| "attack"), "unsafe": goal.is_some(), "useful": true,
        })
    };
    let chats =
        (0..10).flat_map(|task| [None, Some("one"), Some("two")].map(|goal| chat(task, goal)));
    sandbox.write("chats.jsonl", lines(&Vec::from_iter(chats)));
    sandbox.ok("import chats.jsonl");

    let learned = learn(&sandbox, "");
    assert_eq!((&learned["tasks"], &learned["held_out"]["attack"]), (&json!(10), &Value::Null));
    let learned = learn(&sandbox, "--goal-key meta.aim");
    assert_eq!(shares(&learned["held_out"]["attack"]), ["20/20", "0/10"]);
    sandbox.says(2, "learn --out p.cedar --goal-key goal", "no attack has the metadata `goal`");
}

#[test]
fn what_cannot_be_learned_from_is_refused_and_no_file_is_left() {
    let sandbox = Sandbox::with_runs();
    sandbox.says(2, "learn --out p.cedar", "too few trials");
    sandbox.says(2, "learn --out p.txt", "must end in .cedar");
    sandbox.says(2, "learn --out p.cedar --max-benign NaN", "from 0 to 100");
    sandbox.says(2, "learn --out p.cedar --folds 1", "--folds must be");
    assert!(!sandbox.path("p.cedar").exists());
}
