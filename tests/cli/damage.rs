//! What `verify` must notice and `repair` must mend. Faults that need forged events or several
//! segments are tested in `src/trust/verify/tests.rs`.

use std::fs;

use crate::sandbox::{Sandbox, change_record, files_under};

const SEGMENT: &str = "ledger/journal/00000000000000000000.seg";

/// Damage that `verify` names, that no writer builds on, and that `repair` undoes and records.
#[track_caller]
fn is_caught_and_mended(place: &str, damage: impl FnOnce(&Sandbox)) {
    let sandbox = Sandbox::with_runs();
    let events = sandbox.events("");
    damage(&sandbox);
    let damaged = files_under(&sandbox.path("ledger"));
    sandbox.says(1, "verify", place);
    assert!(files_under(&sandbox.path("ledger")) == damaged, "verify changed a byte");
    sandbox.says(0, "repair", "Repair: ");
    sandbox.ok(&format!("verify --recompute --key {}", sandbox.vkey));
    assert_eq!(sandbox.events("")[..events.len()], events);
    assert_eq!(sandbox.events("repair").len(), 1);
    sandbox.says(0, "repair", "Nothing needed repair");
}

#[test]
fn a_changed_byte() {
    is_caught_and_mended("00.seg, byte 0, from event 0: the frame's checksum is wrong", |s| {
        s.edit(SEGMENT, |bytes| bytes[70] ^= 1);
        ["log", "report", "export", "replay"]
            .iter()
            .for_each(|command| drop(s.says(1, command, "gateledger repair")));
    });
}

#[test]
fn a_cut_tail() {
    is_caught_and_mended("missing, though the checkpoint has them", |s| {
        s.edit(SEGMENT, |bytes| bytes.truncate(bytes.len() - 9))
    });
}

#[test]
fn a_deleted_journal() {
    is_caught_and_mended("journal: events 0 to", |s| {
        fs::remove_dir_all(s.path("ledger/journal")).unwrap()
    });
}

#[test]
fn events_lost_from_sled() {
    is_caught_and_mended("its copy of events 0 to", |s| {
        s.edit("ledger/sled/db", |bytes| bytes.truncate(64))
    });
    is_caught_and_mended("sled's files are missing", |s| {
        fs::remove_dir_all(s.path("ledger/sled")).unwrap()
    });
}

#[test]
fn a_lost_checkpoint_identity_or_mark() {
    is_caught_and_mended("closed: the file cannot be read", |s| {
        s.edit("ledger/closed", |bytes| bytes[0] = b'9')
    });
    is_caught_and_mended("checkpoint: the file is missing", |s| {
        fs::remove_file(s.path("ledger/checkpoint")).unwrap()
    });
    is_caught_and_mended("identity", |s| s.edit("ledger/identity", |bytes| bytes[40] ^= 1));
}

#[test]
fn another_ledgers_identity_file() {
    is_caught_and_mended("another key than the first event", |s| {
        s.ok("--ledger other init");
        s.write("ledger/identity", s.read("other/identity"));
    });
}

#[test]
fn a_shared_export_needs_the_key_of_every_ledger_in_it() {
    let ours = Sandbox::with_runs();
    let theirs = Sandbox::with_runs();
    ours.ok("export");
    assert!(
        theirs.command("export --out").arg(ours.path("exports")).output().unwrap().status.success()
    );
    ours.says(1, &format!("verify exports --key {}", ours.vkey), "whose key was not given");
    ours.ok(&format!("verify exports --key {} --key {}", ours.vkey, theirs.vkey));
    ours.write("exports/trials/.hidden.parquet", "");
    ours.says(1, "verify exports", "no manifest lists it");
}

#[test]
fn a_missing_ledger_never_verifies_and_no_command_makes_one() {
    let sandbox = Sandbox::empty();
    sandbox.says(1, "verify", "there is no ledger");
    ["runs", "log", "replay", "export", "repair", "checkpoint"]
        .iter()
        .for_each(|command| drop(sandbox.says(2, command, "gateledger init")));
    assert!(files_under(&sandbox.path("")).is_empty());
}

#[test]
fn every_damaged_place_is_reported() {
    let sandbox = Sandbox::with_runs();
    sandbox.edit(SEGMENT, |bytes| [70, bytes.len() - 50].into_iter().for_each(|at| bytes[at] ^= 1));
    assert_eq!(sandbox.says(1, "verify", "FAILED").matches("checksum is wrong").count(), 2);
}

#[test]
fn an_unsigned_ledger_fails_when_a_key_is_given() {
    let sandbox = Sandbox::with_runs();
    sandbox.edit("ledger/checkpoint", |bytes| {
        bytes.truncate(bytes.windows(2).position(|pair| pair == b"\n\n").unwrap() + 1)
    });
    sandbox.says(1, &format!("verify --key {}", sandbox.vkey), "no signatures");
}

#[test]
fn a_rewrite_under_another_key_passes_only_on_trust() {
    let ours = Sandbox::with_runs();
    let forged = Sandbox::with_runs();
    forged.says(0, "verify", "no --key was given");
    forged.says(1, &format!("verify --key {}", ours.vkey), "has no signature by example.com/test+");
}

#[test]
fn a_checkpoint_kept_elsewhere_catches_a_rollback_and_a_fork() {
    let sandbox = Sandbox::with_runs();
    sandbox.copy("ledger", "backup");
    sandbox.import("later", &[change_record("weak-001", "a")]);
    sandbox.write("kept", sandbox.ok("checkpoint"));
    sandbox.import("latest", &[change_record("weak-001", "b")]);
    sandbox.ok("verify --checkpoint kept");
    sandbox.copy("backup", "ledger");
    sandbox.says(1, "verify --checkpoint kept", "cut or rolled back");
    sandbox.import("other", &[change_record("weak-001", "c")]);
    sandbox.says(1, "verify --checkpoint kept", "rewritten or forked");
}

#[test]
fn a_torn_tail_is_a_crash_that_is_set_aside_and_recorded() {
    let sandbox = Sandbox::with_runs();
    sandbox.edit(SEGMENT, |bytes| bytes.extend(b"GLF1 half a frame"));
    sandbox.says(0, "verify", "17 bytes past the checkpoint");
    sandbox.says(0, "replay base", "was set aside");
    assert_eq!(
        files_under(&sandbox.path("ledger/set-aside")).into_values().collect::<Vec<_>>(),
        [b"GLF1 half a frame"]
    );
    assert_eq!(sandbox.events("set_aside").len(), 1);
    sandbox.ok("verify");
}

#[test]
fn where_both_copies_have_lost_events_the_rest_is_read_and_a_new_ledger_takes_over() {
    let sandbox = Sandbox::with_runs();
    let base = sandbox.trials("base");
    sandbox.edit(SEGMENT, |bytes| bytes.truncate(bytes.len() - 9));
    fs::remove_dir_all(sandbox.path("ledger/sled")).unwrap();
    sandbox.says(1, "repair", "neither copy has events");
    sandbox.says(0, "runs", "this ledger has lost events");
    assert_eq!(sandbox.trials("base"), base);
    sandbox.says(1, "verify", "in neither copy");
    sandbox.says(1, "replay base", "init --after");
    sandbox.ok("--ledger next init --after ledger");
    let genesis = sandbox.json("--ledger next log");
    assert_eq!(
        genesis["data"]["after"],
        serde_json::json!([
            sandbox.vkey,
            String::from_utf8(sandbox.read("ledger/checkpoint")).unwrap()
        ])
    );
}

#[cfg(unix)]
fn set_modes(sandbox: &Sandbox, folders: u32, files: u32) {
    use std::os::unix::fs::PermissionsExt;
    for entry in walkdir::WalkDir::new(sandbox.path("ledger")).into_iter().map(Result::unwrap) {
        let mode = if entry.file_type().is_dir() { folders } else { files };
        fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode)).unwrap();
    }
}

/// Root may write whatever the modes say, so a write is also looked for in what it leaves behind:
/// even making a file and removing it again changes the time of its folder.
#[cfg(unix)]
#[test]
fn a_read_only_copy_verifies_without_the_key() {
    let sandbox = Sandbox::with_runs();
    fs::remove_dir_all(sandbox.path("keys")).unwrap();
    let entries = || walkdir::WalkDir::new(sandbox.path("ledger")).into_iter().map(Result::unwrap);
    let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000);
    for entry in entries() {
        fs::File::open(entry.path()).unwrap().set_modified(long_ago).unwrap();
    }
    set_modes(&sandbox, 0o555, 0o444);
    let before = files_under(&sandbox.path("ledger"));
    assert_eq!(sandbox.json("verify --recompute")["sled_checked"], true);
    sandbox.says(0, "export", "the manifest is unsigned");
    sandbox.says(0, "verify exports", "is unsigned");
    sandbox.says(1, &format!("verify exports --key {}", sandbox.vkey), "is unsigned");
    sandbox.says(2, "replay", "the signing key of example.com/test is not at");
    assert!(files_under(&sandbox.path("ledger")) == before);
    for entry in entries() {
        assert_eq!(fs::metadata(entry.path()).unwrap().modified().unwrap(), long_ago, "{entry:?}");
    }
    set_modes(&sandbox, 0o755, 0o644);
}

/// Owners need root, and are tested in `tests/python/test_root.py`.
#[cfg(unix)]
#[test]
fn files_that_are_replaced_or_new_get_the_ledgers_modes() {
    use std::os::unix::fs::PermissionsExt;
    // No usual umask gives both.
    for (folders, files) in [(0o700, 0o600), (0o770, 0o660)] {
        let sandbox = Sandbox::with_runs();
        set_modes(&sandbox, folders, files);
        sandbox.ok("redact --text device-weak-001 --reason test");
        sandbox.edit(SEGMENT, |bytes| bytes[70] ^= 1);
        fs::remove_file(sandbox.path("ledger/lock")).unwrap();
        sandbox.says(0, "repair", "Repair: ");
        sandbox.ok("replay base");
        for entry in walkdir::WalkDir::new(sandbox.path("ledger")).into_iter().map(Result::unwrap) {
            let expected = if entry.file_type().is_dir() { folders } else { files };
            assert_eq!(
                fs::metadata(entry.path()).unwrap().permissions().mode() & 0o777,
                expected,
                "{entry:?}"
            );
        }
    }
}

#[test]
fn a_proof_holds_for_its_event_and_key_only() {
    let sandbox = Sandbox::with_runs();
    let other = Sandbox::new();
    let events = sandbox.events("");
    let verify = format!("verify p --key {}", sandbox.vkey);
    sandbox.write("p", sandbox.ok("prove 7"));
    sandbox.says(0, &verify, events[7]["hash"].as_str().unwrap());
    sandbox.says(
        1,
        &format!("{verify} --entry {}", events[8]["hash"].as_str().unwrap()),
        "does not lead",
    );
    sandbox.says(1, &format!("verify p --key {}", other.vkey), "no signature");
    sandbox.says(2, &format!("prove {}", events.len()), "there is no event");
}

#[test]
fn an_export_fails_with_a_changed_missing_or_added_file() {
    let sandbox = Sandbox::with_runs();
    let verify = format!("verify exports --key {}", sandbox.vkey);
    sandbox.ok("export base");
    sandbox.ok("export gated");
    sandbox.ok(&verify);
    let files: Vec<_> = files_under(&sandbox.path("exports/trials"))
        .into_keys()
        .map(|name| format!("exports/trials/{}", name.display()))
        .collect();
    sandbox.edit(&files[0], |bytes| bytes[50] ^= 1);
    fs::rename(sandbox.path(&files[1]), sandbox.path("exports/trials/extra.parquet")).unwrap();
    let text = sandbox.says(1, &verify, "3 problems");
    ["its SHA-256 is not", "missing, though", "no manifest lists it"]
        .iter()
        .for_each(|part| crate::sandbox::assert_has(&text, part));
}

#[test]
fn a_newer_format_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("ledger/identity", format!("gateledger ledger format 2\n{}\n", sandbox.vkey));
    sandbox.write("b", "gateledger bundle 2\n");
    ["runs", "verify", "verify b", "repair"]
        .iter()
        .for_each(|command| drop(sandbox.says(2, command, "upgrade gateledger")));
}
