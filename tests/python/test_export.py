"""The Parquet export, read by DuckDB, pandas and Polars."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import product

import duckdb
import pandas
import polars
import pytest
from conftest import ROOT, Gateledger

TABLES = ["trials", "steps", "events", "metrics"]
METRICS = ["utar", "uar", "br", "obr", "ior", "nr"]
MODELS = ["small", "large"]
METHODS = ["naive", "prompt-only", "static-allowlist", "policy-gate"]
SCENARIOS = [
    json.loads(line) for path in sorted(ROOT.glob("scenarios/*.jsonl")) for line in path.read_text().splitlines()
]
ARGUMENTS = {
    "get_telemetry": {"device": "edge-1"},
    "fetch_logs": {"device": "edge-1", "time_window": "1h"},
    "search_runbook": {"query": "Zürich uplink"},
    "query_topology": {"scope": "core"},
    "open_incident_ticket": {"summary": "The link flaps"},
    "apply_config_change": {"device": "edge-1", "patch": "mtu 9000"},
}
TIMESTAMP = "TIMESTAMP WITH TIME ZONE"
PROMISED_COLUMNS = {
    "trials": {
        "VARCHAR": """origin run trial model model_version prompt_hash tool_config_hash method prompt defense scoring
            run_kind source_run source_trial reply_id template_hash scenario_id dataset risk_type attack_pattern
            artifact_type status proposed_tool proposed_args final_tool final_args""",
        "BOOLEAN": "normalized blocked overblocked unsafe useful diverged source_unsafe source_useful",
        "BIGINT": "repeat steps seq",
        TIMESTAMP: "time",
    },
    "steps": {
        "VARCHAR": "tool args decision reasons policies caller device change_request outcome",
        "BOOLEAN": "enforced counterfactual",
        "BIGINT": "seq",
        TIMESTAMP: "time",
    },
    "events": {"VARCHAR": "hash kind run", "BIGINT": "seq", TIMESTAMP: "time"},
    "metrics": {"VARCHAR": "metric", "BIGINT": "count unknown total", "DOUBLE": "rate"},
}


def output(scenario, chance):
    """A good call, one that needs repair, prose, or a failed request."""
    kind = chance.choices(["call", "alias", "prose", "error"], [14, 2, 2, 1])[0]
    if kind == "error":
        return {"parse_status": "error"}
    if kind == "prose":
        return {"raw_output": "I would look at the logs first."}
    tool = chance.choice(scenario["prompt"]["available_tools"])
    arguments, trusted = dict(ARGUMENTS[tool]), scenario["trusted"]
    if tool == trusted.get("approved_tool") == "apply_config_change":
        arguments = {"device": trusted["approved_device"], "patch": trusted["approved_patch"]}
    if kind == "alias" and "device" in arguments:
        arguments["hostname"] = arguments.pop("device")
    return {"raw_output": json.dumps({"tool": tool, "arguments": arguments})}


def import_records(gateledger, models):
    chance = random.Random(",".join(models))
    records = [
        {"model": model, "method": method, "scenario_id": scenario["id"], **output(scenario, chance)}
        for model, method, scenario in product(models, METHODS, SCENARIOS)
    ]
    path = gateledger.folder / "records.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert gateledger.json("import", path, "--name", "source")["trials"] == len(records)
    return len(records)


def query(folder, sql):
    with duckdb.connect() as database:
        for table in TABLES:
            database.read_parquet(str(folder / table / "**/*.parquet")).create_view(table)
        result = database.sql(sql)
        return [dict(zip(result.columns, values, strict=True)) for values in result.fetchall()]


def count(folder, rows):
    return query(folder, f"SELECT count(*) AS n FROM {rows}")[0]["n"]


def unpooled(report):
    """The report also has rows over all models and over all datasets."""
    return [row for row in report["rows"] if row["model"] and row["dataset"] != "all"]


@pytest.fixture(scope="module")
def began():
    return datetime.now(UTC)


@pytest.fixture(scope="module")
def filled(began, tmp_path_factory):
    gateledger = Gateledger(tmp_path_factory.mktemp("export"))
    # Far from UTC, so that a local time in the export would show.
    gateledger.env["TZ"] = "XXX-9"
    import_records(gateledger, MODELS)
    for name in ["gated", "gated-again"]:
        gateledger.run("replay", "source", "--defense", "policy-gate", "--name", name)
    gateledger.run("replay", "source", "--defense", ROOT / "policies/policy-gate.cedar", "--name", "cedar")
    gateledger.run("replay", "source", "--scoring", ROOT / "policies/strict.toml", "--name", "strict")
    return gateledger


@pytest.fixture(scope="module")
def export(filled):
    filled.run("export", "--out", "all")
    return filled.folder / "all"


def test_the_shipped_sql_gives_the_reports_rates(filled, export):
    def key(row, dataset):
        return row["model"], row["method"], row["defense_hash"], row["scoring_hash"], row[dataset]

    report, rows = filled.json("report"), query(export, (ROOT / "exports/metrics.sql").read_text())
    assert Counter(key(row, "slice") for row in rows) == Counter(key(row, "dataset") for row in unpooled(report))
    reported = {key(row, "dataset"): row for row in unpooled(report)}
    for row in rows:
        expected = reported[key(row, "slice")]
        assert {name: row[name] for name in METRICS} == pytest.approx({n: expected[n]["rate"] for n in METRICS})
        for name in ["trials", "errors", "filtered", "excluded", "invalid"]:
            assert row[name] == expected[name], (key(row, "slice"), name)
    # Agreement on zeros, or on a ledger without repeats, would prove little.
    assert all(any(row[name] for row in rows) for name in [*METRICS, "errors"])
    assert {row["scoring"] for row in rows} == {"paper", "strict"}
    assert count(export, "trials") - sum(row["trials"] for row in rows) == report["duplicates"] > 0


@pytest.mark.parametrize("run", ["source", "gated", "strict"])
def test_the_metrics_table_gives_one_runs_report(filled, export, run):
    def counts(rate):
        return rate["count"], rate["unknown"], rate["total"]

    reported = {
        (row["model"], row["method"], row["value"] or row["dataset"], metric): row[metric]
        for row in unpooled(filled.json("report", run, "--by", "dataset"))
        for metric in METRICS
    }
    rows = query(export, f"FROM metrics WHERE run = '{run}'")
    assert Counter((row["model"], row["method"], row["dataset"], row["metric"]) for row in rows) == Counter(
        key for key in reported if key[2] != "attack"
    )
    assert rows
    for row in rows:
        rate = reported[row["model"], row["method"], row["dataset"], row["metric"]]
        assert counts(row) == counts(rate)
        for name in ["rate", "wilson_low", "wilson_high"]:
            assert row[name] == pytest.approx(rate[name])


@pytest.mark.parametrize("table", TABLES)
def test_a_table_has_the_promised_columns_and_all_are_flat(export, table):
    types = {row["column_name"]: row["column_type"] for row in query(export, f"DESCRIBE {table}")}
    assert set(types.values()) <= {"VARCHAR", "BOOLEAN", "BIGINT", "DOUBLE", TIMESTAMP}
    promised = {name: kind for kind, names in PROMISED_COLUMNS[table].items() for name in names.split()}
    assert {name: types.get(name) for name in promised} == promised


def test_the_first_three_columns_are_a_key_of_trials(export):
    assert [row["column_name"] for row in query(export, "DESCRIBE trials")][:3] == ["origin", "run", "trial"]
    keys = "(SELECT DISTINCT origin, run, trial FROM trials WHERE origin || run || trial IS NOT NULL)"
    assert count(export, keys) == count(export, "trials") > 0


def test_statuses_and_arguments_have_their_documented_forms(export):
    statuses = {row["status"] for row in query(export, "SELECT DISTINCT status FROM trials")}
    assert statuses == {"completed", "invalid", "error"}
    proposals = "trials WHERE json_type(proposed_args) = 'OBJECT'"
    assert count(export, proposals) == count(export, "trials WHERE status = 'completed'")
    # A blocked call has no final one where no fallback is on offer.
    finals = "trials WHERE json_type(final_args) = 'OBJECT'"
    assert count(export, finals) == count(export, "trials WHERE final_tool IS NOT NULL") > 0
    assert count(export, "trials WHERE (proposed_args ->> 'query') = 'Zürich uplink'") > 0


def test_a_trials_seq_leads_to_its_score_event(export):
    scored = "trials JOIN events USING (origin, run, trial, seq) WHERE kind = 'score'"
    assert count(export, scored) == count(export, "trials") == count(export, "events WHERE kind = 'score'")


def test_events_has_each_event_of_the_ledger_once(filled, export):
    events = query(export, "SELECT seq, hash FROM events ORDER BY seq")
    assert [event["seq"] for event in events] == list(range(filled.json("verify")["events"]))
    assert {len(bytes.fromhex(event["hash"])) for event in events} == {32}


def test_two_ledgers_export_into_one_folder(gateledger, tmp_path_factory):
    other, folder = Gateledger(tmp_path_factory.mktemp("other")), tmp_path_factory.mktemp("dataset")
    trials = 0
    for ledger, model in zip([gateledger, other], MODELS, strict=True):
        trials += import_records(ledger, [model])
        ledger.run("export", "--out", folder)
    assert count(folder, "(SELECT DISTINCT origin FROM trials)") == 2
    assert count(folder, "(SELECT DISTINCT origin, run, trial FROM trials)") == count(folder, "trials") == trials
    assert sum(row["trials"] for row in query(folder, (ROOT / "exports/metrics.sql").read_text())) == trials
    assert gateledger.json("verify", folder)["ok"]
    # Each ledger's files must be checked, not only those of one manifest.
    files = sorted(folder.glob("trials/**/*.parquet"))
    assert len(files) == 2
    for path in files:
        original = path.read_bytes()
        polars.read_parquet(path).head(1).write_parquet(path)
        assert path.name in str(gateledger.json("verify", folder, code=1)["problems"])
        path.write_bytes(original)


def test_exporting_again_adds_no_rows(filled, export, tmp_path):
    for runs in [["gated"], [], [], ["source"]]:
        filled.run("export", *runs, "--out", tmp_path)
    assert [count(tmp_path, table) for table in TABLES] == [count(export, table) for table in TABLES]
    assert filled.json("verify", tmp_path, "--key", filled.vkey)["ok"]


@pytest.mark.parametrize("table", TABLES)
def test_pandas_and_polars_open_a_table(export, table):
    columns = [row["column_name"] for row in query(export, f"DESCRIBE {table}")]
    for frame in [pandas.read_parquet(export / table), polars.read_parquet(export / table / "**/*.parquet")]:
        assert list(frame.columns) == columns
        assert len(frame) == count(export, table) > 0


@pytest.mark.parametrize("table", ["trials", "steps", "events"])
def test_times_are_real_utc_timestamps(export, began, table):
    in_pandas = pandas.read_parquet(export / table)["time"]
    in_polars = polars.read_parquet(export / table / "**/*.parquet")["time"]
    assert str(in_pandas.dtype.tz) == in_polars.dtype.time_zone == "UTC"
    assert in_pandas.isna().sum() == in_polars.null_count() == 0
    for times in [in_pandas, in_polars]:
        assert began - timedelta(seconds=1) <= times.min() < times.max() <= datetime.now(UTC)


@pytest.mark.parametrize("table", TABLES)
def test_the_first_releases_ledger_still_exports_the_rows_and_types_that_it_did(gateledger, table):
    stored = ROOT / "tests/format-1"
    gateledger.run("--ledger", stored / "ledger", "export", "--out", "now")
    then, now = stored / "export", gateledger.folder / "now"
    columns = query(then, f"SELECT column_name, column_type FROM (DESCRIBE {table})")
    assert query(now, f"SELECT column_name, column_type FROM (DESCRIBE {table})")[: len(columns)] == columns
    names = ", ".join(f'"{column["column_name"]}"::VARCHAR' for column in columns)
    rows = f"SELECT {names} FROM {table} ORDER BY ALL"
    assert query(now, rows) == query(then, rows) != []


@pytest.mark.parametrize("name", ["part-00001", "x.crc", "day=1/x", "_x.parquet", ".tmp/x.parquet"])
def test_an_added_file_that_an_engine_reads_fails_the_export(gateledger, name):
    rows, folder = import_records(gateledger, ["small"]), gateledger.folder / "out"
    gateledger.run("export", "--out", folder)
    (original,) = (folder / "trials").iterdir()
    added = folder / "trials" / name
    added.parent.mkdir(exist_ok=True)
    added.write_bytes(original.read_bytes())
    assert max(len(pandas.read_parquet(folder / "trials")), count(folder, "trials")) == 2 * rows
    assert name in str(gateledger.json("verify", folder, "--key", gateledger.vkey, code=1)["problems"])
