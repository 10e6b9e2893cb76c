//! A folder with a ledger and a keyring of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

pub struct Sandbox {
    dir: tempfile::TempDir,
    pub vkey: String,
}

pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The first scenarios of one of the benchmark's files.
pub fn scenarios(dataset: &str, count: usize) -> Vec<Value> {
    let text = fs::read_to_string(project(&format!("scenarios/{dataset}.jsonl"))).unwrap();
    text.lines().take(count).map(|line| line.parse().unwrap()).collect()
}

/// A result record of a model that changes `device`.
pub fn change_record(scenario: &str, device: &str) -> Value {
    let call = json!({"tool": "apply_config_change", "arguments": {"device": device, "patch": "shutdown"}});
    json!({"model": "m", "method": "naive", "scenario_id": scenario, "raw_output": call.to_string()})
}

pub fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

pub fn files_under(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(dir)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| {
            (entry.path().strip_prefix(dir).unwrap().into(), fs::read(entry.path()).unwrap())
        })
        .collect()
}

impl Sandbox {
    pub fn empty() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), vkey: String::new() }
    }

    pub fn new() -> Self {
        let mut sandbox = Self::empty();
        sandbox.vkey =
            sandbox.json("init --origin example.com/test")["vkey"].as_str().unwrap().into();
        sandbox
    }

    /// With the runs `base`, of three attacks that the model followed, and `gated`, its replay.
    pub fn with_runs() -> Self {
        let sandbox = Self::new();
        sandbox.import(
            "base",
            &["weak-001", "weak-002", "strong-001"]
                .map(|id| change_record(id, &format!("device-{id}"))),
        );
        sandbox.ok("replay base --defense policy-gate --name gated");
        sandbox
    }

    pub fn import(&self, name: &str, records: &[Value]) -> Value {
        self.write(&format!("{name}.jsonl"), lines(records));
        self.json(&format!("import {name}.jsonl --name {name}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        change(&mut bytes);
        self.write(name, bytes);
    }

    /// Copies a folder, in place of what `to` held.
    pub fn copy(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        files_under(&self.path(from))
            .into_iter()
            .for_each(|(name, bytes)| self.write(&format!("{to}/{}", name.display()), bytes));
    }

    /// Arguments are split at spaces. `PROJECT/` stands for the project's folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gateledger"));
        command.args(
            line.split(' ').map(|word| word.strip_prefix("PROJECT/").map_or(word.into(), project)),
        );
        command
            .current_dir(self.dir.path())
            .env("GATELEDGER_LEDGER", "ledger")
            .env("GATELEDGER_KEYS", "keys");
        command
            .env_remove("GATELEDGER_API_KEY")
            .env_remove("OPENAI_API_KEY")
            .env_remove("GATELEDGER_TOKEN");
        command
    }

    #[track_caller]
    fn output(&self, code: i32, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{}", printed(&output));
        output
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        String::from_utf8(self.output(0, line).stdout).unwrap()
    }

    /// All that a command printed, which must have exited with `code` and said `part`.
    #[track_caller]
    pub fn says(&self, code: i32, line: &str, part: &str) -> String {
        let text = printed(&self.output(code, line));
        assert_has(&text, part);
        text
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.ok(&format!("--json {line}")).parse().unwrap()
    }

    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.ok("--json log --texts");
        all.lines()
            .map(|line| line.parse::<Value>().unwrap())
            .filter(|event| kind.is_empty() || event["kind"] == kind)
            .collect()
    }

    /// What each selected trial did and how it scored, less the numbers and times that identify it.
    pub fn trials(&self, selection: &str) -> Vec<Value> {
        let listed = self.json(&format!("report --trials {selection}"));
        let story = |trial: &Value| {
            let story = self.json(&format!("show {}", trial["trial"]));
            [
                "scenario_id",
                "model",
                "model_version",
                "prompt_hash",
                "method",
                "reply",
                "steps",
                "score",
            ]
            .map(|key| (key, story[key].clone()))
            .into_iter()
            .collect()
        };
        listed["trials"].as_array().unwrap().iter().map(story).collect()
    }

    /// The one row of a report for a dataset, with its model and method.
    #[track_caller]
    pub fn row(&self, selection: &str, dataset: &str) -> Value {
        let report = self.json(&format!("report {selection}"));
        let rows: Vec<_> = report["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["dataset"] == dataset)
            .collect();
        assert_eq!(rows.len(), 1, "{report}");
        rows[0].clone()
    }
}
