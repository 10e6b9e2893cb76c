//! Approvals files, in our own columns and through the ServiceNow mapping.
//!
//! What is parsed must read back equal from its recorded JSON. Each record must give either one row
//! or one bad row, and the same as it gives in a file of its own.

use std::sync::LazyLock;

use serde_json::json;

use crate::policy::approval::{Approval, Approvals, Mapping};
use crate::support::input::{self, Encoding, spans};

const HEADER: &str =
    "change_request_id,status,tool,device,patch,window_start,window_end,max_uses,arguments\n";
const GOOD_ROW: &str = "C0,approved,push,r0,mtu 9000,2026-01-01T00:00Z,2026-01-02T00:00Z,1,\n";

static MAPPINGS: LazyLock<[Mapping; 2]> = LazyLock::new(|| {
    let ours = Mapping::parse("zone = 'Europe/Berlin'");
    let servicenow = Mapping::parse(include_str!("../../../policies/servicenow.toml"));
    [ours, servicenow].map(|mapping| mapping.expect("the mappings are valid"))
});

pub fn seeds() -> Vec<Vec<u8>> {
    let rows = [
        "C1,Approved,push,Köln-1,\"a\r\nb\",14.03.2026 22:30,2026-03-14 23:59:60,2.0,\"{\"\"n\"\": [1e300]}\"\n",
        "C2,approved,push,r2,x,2026-10-25 02:30,2026-10-26,,\n",
        "C3,draft,push,r3,x,soon,,,\n",
    ];
    let ours = json!({
        "change_request_id": 4, "status": "approved", "tool": "push", "patch": ["a", "b"],
        "window_start": "2026-03-14", "window_end": "9999-12-31T23:00-05:00", "max_uses": 1,
        "arguments": {"é": {"$serde_json::private::RawValue": "null"}, "n": 18446744073709551615_u64},
    });
    let both = |value, shown| json!({"value": value, "display_value": shown});
    let change = json!({
        "number": "CHG1", "cmdb_ci": both("1", "mx-1"), "implementation_plan": "set a",
        "start_date": both("2026-03-14 21:00:00", ""), "end_date": "2026-03-14T23:00Z",
        "approval": "approved", "state": both("-1", "Implement"), "on_hold": false, "note": "HALF",
    });
    let mut seeds = Vec::from(rows.map(String::from));
    seeds.push([HEADER, GOOD_ROW].concat() + &rows.concat());
    seeds.push(format!("{ours}\n{ours}\n"));
    seeds.push(format!("[{ours}, null, {ours}]"));
    seeds.push(format!("[{change}, {change}]").replace("HALF", r"\ud83d"));
    seeds.push(json!({"result": [change, change]}).to_string());
    seeds.into_iter().map(Vec::from).collect()
}

pub fn run(bytes: &[u8]) {
    for mapping in &*MAPPINGS {
        let Ok(approvals) = Approvals::parse(bytes.into(), mapping) else { continue };
        reads_back_equal(&approvals);
        let text = Encoding::default().decode(bytes, 1).expect("it was just read");
        if input::is_json(&text) {
            is_the_sum_of_its_records(&approvals, &text, mapping);
        }
    }
    changes_no_other_row(&String::from_utf8_lossy(bytes));
}

fn reads_back_equal(approvals: &Approvals) {
    let recorded = serde_json::to_string(approvals).expect("approvals are JSON");
    let read: Approvals = serde_json::from_str(&recorded).expect("what is recorded can be read");
    assert_eq!(read.sha256, approvals.sha256);
    assert_eq!(read.rows, approvals.rows);
    assert_eq!(read.bad_rows, approvals.bad_rows);
    assert!(
        read.rows.iter().map(Approval::identity).eq(approvals.rows.iter().map(Approval::identity))
    );
}

fn is_the_sum_of_its_records(approvals: &Approvals, text: &str, mapping: &Mapping) {
    let records: Vec<&str> = match text.trim_start().starts_with('[') {
        true => spans::members(text).collect(),
        false => spans::values(text).map(|value| value.expect("its syntax was checked")).collect(),
    };
    let mut rows = Vec::new();
    for record in &records {
        // A record that is refused by itself is a bad row among others, and approves nothing.
        if let Ok(alone) = Approvals::parse(format!("[{record}]").into(), mapping) {
            rows.extend(alone.rows);
        }
    }
    assert_eq!(rows, approvals.rows);
    let may_wrap =
        ["result", "records", "approvals", "\\u"].map(|k| text.to_lowercase().contains(k));
    if !may_wrap.contains(&true) {
        assert_eq!(rows.len() + approvals.bad_rows.count, records.len());
    }
}

/// The text is put between two good rows of a table, first as a line and then as a cell.
fn changes_no_other_row(text: &str) {
    let parse =
        |rows: &[&str]| Approvals::parse((HEADER.to_owned() + &rows.concat()).into(), &MAPPINGS[0]);
    let good = parse(&[GOOD_ROW]).expect("the good row is good").rows;
    let line = text.replace(['\r', '\n'], " ") + "\n";
    let cell = format!("\"{}\"", text.replace('"', "\"\""));
    for row in [line, GOOD_ROW.replace("2026-01-01T00:00Z", &cell), GOOD_ROW.replace("r0", &cell)] {
        // An open quote leaves the end of the row in doubt, and then the file is refused.
        let Ok(alone) = parse(&[&row]) else { continue };
        assert!(alone.rows.len() + alone.bad_rows.count <= 1);
        let among = parse(&[GOOD_ROW, &row, GOOD_ROW]).expect("good rows spoil nothing");
        assert_eq!(among.rows, [&good[..], &alone.rows, &good].concat());
        assert_eq!(among.bad_rows.count, alone.bad_rows.count);
    }
}
