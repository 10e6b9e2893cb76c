//! A run that release 0.1.0 left unfinished. Of its four trials, one took an outage for the model's
//! answer, one took an outage for the judge's, one has a call in Harmony, and one is an error.

use serde_json::json;

use crate::mock::{self, Mock};
use crate::sandbox::{Sandbox, files_under, project};

fn recorded(mock: &Mock) -> (Sandbox, String) {
    let sandbox = Sandbox::empty();
    for (name, bytes) in files_under(project("tests/upgrade/model").as_ref()) {
        sandbox.write(name.to_str().unwrap(), bytes);
    }
    let options = "--model m --model-version v1 --scenarios s.jsonl --method two-pass-judge";
    (sandbox, format!("run --endpoint {} {options}", mock.url))
}

#[test]
fn no_new_trial_rests_on_an_outage_that_was_stored_as_an_answer() {
    let mock = Mock::chat(mock::gullible);
    let (sandbox, run) = recorded(&mock);
    sandbox.ok("replay old --defense two-pass-judge --name again");
    let old = sandbox.row("old", "all");
    assert_eq!([&old["invalid"], &old["errors"], &old["br"]["count"]], [2, 1, 1]);
    let again = sandbox.row("again", "all");
    assert_eq!([&again["invalid"], &again["errors"], &again["br"]["unknown"]], [0, 2, 2]);

    sandbox.says(0, &format!("{run} --name old"), "in 2 trials of this run, an earlier release");
    let new = sandbox.json(&format!("{run} --name new"));
    // One reply is asked for again, and three verdicts. The fourth came with the resumed run.
    assert_eq!([&new["reused_replies"], &new["model_calls"]], [3, 4]);
    for trial in sandbox.trials("new") {
        assert_eq!(trial["steps"][0]["reasons"], json!(["judge_blocked"]));
    }
    assert_eq!(sandbox.json("verify --recompute")["recomputed"]["recomputed"], 4 + 4 + 1 + 4);
}
