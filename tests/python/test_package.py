"""The Python package's four jobs, held against the command line on the same ledger."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import threading
from datetime import date

import duckdb
import nbformat
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from conftest import ROOT, serving
from gateledger import DamagedError, InputError, Ledger, LedgerWarning, verify
from histories import import_records
from nbclient import NotebookClient
from payments import import_payments, open_ledger

TABLES = ["trials", "steps", "messages", "events", "metrics"]


@pytest.fixture
def ledger(gateledger):
    ledger = open_ledger(gateledger)
    import_payments(ledger, 3)
    ledger.replay("base", defense="taint.cedar", name="taint")
    return ledger


def test_results_are_the_command_lines_json(gateledger, ledger):
    assert ledger.runs() == gateledger.json("runs")
    assert ledger.report("taint", by="meta.team") == gateledger.json("report", "taint", "--by", "meta.team")
    assert str(ledger.report("taint", format="csv")) == gateledger.run("report", "taint", "--format", "csv")
    assert ledger.diff("base", "taint") == gateledger.json("diff", "base", "taint")
    assert ledger.show("pay-1", run="taint") == gateledger.json("show", "pay-1", "--run", "taint")
    dry_run = ledger.replay("base", defense="taint.cedar", dry_run=True)
    assert dry_run == gateledger.json("replay", "base", "--defense", "taint.cedar", "--dry-run")
    assert ledger.verify(recompute=True) == gateledger.json("verify", "--recompute")

    page = ledger.trials("taint", decision="block", meta={"team": 1}, source_since=date(2026, 1, 2))
    assert [trial["scenario_id"] for trial in page.trials] == ["pay-1"]
    assert not ledger.report("base", require="utar<1").passes


def test_every_key_that_a_result_declares_is_there(gateledger, ledger, tmp_path):
    with serving(gateledger) as gate:
        gate.post("/v1/decisions", {"trial": "t", "call": {"tool": "get_telemetry", "arguments": {"device": "a"}}})
    results = [
        ledger.runs()[0],
        import_payments(ledger, 4, name="more"),
        ledger.replay("base", defense="none"),
        ledger.diff("base", "taint"),
        ledger.report(),
        ledger.trials(),
        ledger.show("t"),
        ledger.audit(device="a", evidence=tmp_path / "a.evidence"),
        ledger.export(tmp_path / "out"),
        ledger.publish(tmp_path / "a.bundle", "taint"),
        ledger.verify(),
    ]
    for result in results:
        assert type(result).__annotations__.keys() <= result.keys(), result
    assert [call["tool"] for call in results[7].calls] == ["get_telemetry"]
    with pytest.warns(LedgerWarning, match="only chosen trials"):
        Ledger.open(tmp_path / "a.evidence", key=ledger.verifier_key).report()
    for path in ["a.evidence", "out", "a.bundle"]:
        assert verify(tmp_path / path, key=ledger.verifier_key).ok


@pytest.mark.parametrize("name", TABLES)
def test_each_reader_gets_the_rows_of_the_export(gateledger, ledger, name):
    # More than one batch.
    import_records(gateledger, "records", trials=1500)
    gateledger.run("export", "--messages")
    exported = pyarrow.parquet.read_table(gateledger.folder / "exports" / name)
    stream = ledger.table(name)

    def rows(table):
        return sorted(map(repr, pyarrow.table(table).cast(exported.schema).to_pylist()))

    assert pyarrow.table(stream).schema == exported.schema
    assert stream.columns == exported.column_names
    for read in [stream, polars.DataFrame(stream), duckdb.sql("SELECT * FROM stream")]:
        assert rows(read) == rows(exported)
    expected = pyarrow.table(stream).to_pandas()
    pandas.testing.assert_frame_equal(stream.to_pandas(), expected)
    pandas.testing.assert_frame_equal(pandas.DataFrame.from_arrow(stream), expected)


def test_a_table_is_of_the_ledger_as_it_stood_and_damage_is_no_end_of_it(ledger):
    stream = ledger.table("trials")
    ledger.replay("base", defense="none")
    assert pyarrow.table(stream).num_rows == 6
    assert pyarrow.table(ledger.table("steps", "taint", model="other")).num_rows == 0

    # More than the ledger's reader keeps in memory.
    import_payments(ledger, 4000, name="many")
    stream = ledger.table("trials")
    (segment,) = ledger.path.glob("journal/*.seg")
    segment.write_bytes(bytes(segment.stat().st_size))
    with pytest.raises(pyarrow.ArrowException, match="seg"):
        pyarrow.table(stream)


def test_errors_carry_their_data(ledger, tmp_path):
    (tmp_path / "bad.json").write_text('{"messages": [{"role": "\\u001b[2J"}]}')
    with pytest.raises(InputError) as raised:
        ledger.import_(tmp_path / "bad.json")
    assert "bad.json: line 1" in raised.value.place
    assert "\x1b" not in str(raised.value)

    with pytest.raises(InputError, match="did you mean `taint`") as raised:
        ledger.table("trials", "tiant")
    assert pickle.loads(pickle.dumps(raised.value)).hint == raised.value.hint
    with pytest.raises(InputError, match="messages"):
        ledger.table("message")
    with pytest.raises(TypeError, match="modle"):
        ledger.report(modle="m")
    with pytest.raises(TypeError, match="runs"):
        ledger.report(["base"])


def test_a_warning_names_the_callers_line(ledger, tmp_path):
    (tmp_path / "idle.json").write_text('[{"role": "user", "content": "Hello"}]')
    with pytest.warns(LedgerWarning, match="no tool call") as caught:
        ledger.import_(tmp_path / "idle.json")
    assert caught[0].filename == __file__


def test_a_referee_needs_only_the_bundle(ledger, tmp_path):
    path = tmp_path / "results.bundle"
    ledger.publish(path, "taint")
    bundle = Ledger.open(path, key=ledger.verifier_key)
    assert bundle.report("taint").rows == ledger.report("taint").rows
    assert pyarrow.table(bundle.table("steps", "taint")) == pyarrow.table(ledger.table("steps", "taint"))
    assert bundle.replay("base", defense=lambda step: False, dry_run=True)["counts"]["attack_interrupted"] == 3
    with pytest.raises(InputError, match="can only be read"):
        bundle.replay("base", defense="none")

    other = Ledger.create(tmp_path / "other", keys=tmp_path / "keys")
    with pytest.raises(DamagedError, match="no signature by"):
        Ledger.open(path, key=other.verifier_key)
    with pytest.warns(LedgerWarning, match="signed by"):
        Ledger.open(path).runs()

    import_payments(other, 1, name="theirs")
    other.publish(path)
    assert not bundle.verify().ok


def test_other_threads_run_meanwhile(ledger, tmp_path):
    """The replay waits on a pipe, which only another of Python's threads can fill."""
    os.mkfifo(tmp_path / "own.cedar")
    writer = threading.Thread(
        target=(tmp_path / "own.cedar").write_text, args=["forbid (principal, action, resource);"]
    )
    writer.start()
    assert ledger.replay("base", defense=tmp_path / "own.cedar").blocked == 3
    writer.join()


SLOW_REPLAY = """
import signal, sys, time, gateledger
# A process that a shell starts in the background has the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
ledger = gateledger.Ledger.open("ledger", keys="keys")
ledger.progress = True
def slow(step):
    print("asked", flush=True)
    time.sleep(float(sys.argv[1]))
    return True
ledger.replay("many", defense=slow, name="slow", workers=int(sys.argv[2]))
"""


@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_stops_a_replay_that_then_goes_on(gateledger, ledger, workers):
    import_payments(ledger, 300, name="many")
    command = [sys.executable, "-c", SLOW_REPLAY]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": gateledger.folder}
    with subprocess.Popen([*command, "0.1", workers], **pipes) as replay:
        for _ in range(12):
            replay.stdout.readline()
        replay.send_signal(signal.SIGINT)
        errors = replay.communicate()[1]
    assert errors.endswith("KeyboardInterrupt\n")
    assert "trials: " in errors
    stopped = ledger.runs()[-1]
    assert not stopped.finished and 0 < stopped.trials < 300

    asked = subprocess.run([*command, "0", "1"], check=True, **pipes).stdout.count("asked")
    assert asked == 2 * (300 - stopped.trials)
    assert ledger.runs()[-1].trials == 300


def test_the_notebook_plots_two_defenses(shared, tmp_path):
    with tarfile.open(shared / "data/agentdojo/runs.tar.xz") as archive:
        archive.extractall(tmp_path, [log for log in archive if "/gpt-4o-2024-05-13/" in log.name], filter="data")
    notebook = nbformat.read(ROOT / "examples/two_defenses.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "image/png" in outputs[-1]["data"]
    assert "245" in json.dumps([output.get("data", {}).get("text/plain") for output in outputs])
