"""Shows that DuckDB and Spark give `report`'s figures on the exports of three ledgers.

    pip install duckdb pyspark
    python -m tools.engines target/release/gateledger

Each ledger has other repeats of the same made-up models, and the third also has a copy of the first.
The figures to match are those of a fourth ledger, which imports all three.
"""

import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
from pyspark.sql import SparkSession

from benches.suite import trials
from benches.suite.measure import ROOT, Ledger

RECORDS = 2 * len(trials.MODELS) * len(trials.METHODS) * len(trials.SCENARIOS)
RATES = ["utar", "uar", "br", "obr", "ior", "nr"]
COUNTS = ["trials", "errors", "excluded", "invalid"]

Rows = list[dict[str, Any]]


def sql(name: str) -> str:
    return (ROOT / "exports" / name).read_text()


def in_duckdb(dataset: Path) -> Rows:
    with duckdb.connect() as database:
        database.execute("SET VARIABLE dataset = ?", [str(dataset)])
        database.execute(sql("duckdb.sql"))
        result = database.sql(sql("metrics.sql"))
        return [dict(zip(result.columns, values, strict=True)) for values in result.fetchall()]


def in_spark(dataset: Path) -> Rows:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.log.level": "ERROR",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master("local[2]").config(map=dict(settings)).getOrCreate() as spark:
        spark.conf.set("dataset", str(dataset))
        for statement in sql("spark.sql").split(";\n")[:-1]:
            spark.sql(statement)
        return [row.asDict() for row in spark.sql(sql("metrics.sql")).collect()]


def reported(binary: Path, work: Path, dataset: Path) -> Rows:
    records, bundles = trials.records(), list[Path]()
    for host in ["first", "second", "third"]:
        ledger = Ledger(binary, work / host)
        ledger.run("import", trials.write(work / "records.jsonl", records, RECORDS), "--name", host)
        ledger.run("replay", host, "--defense", "policy-gate")
        ledger.run("replay", host, "--scoring", ROOT / "policies/strict.toml")
        if host == "third":
            ledger.run("import", bundles[0])
        ledger.run("export", "--out", dataset)
        bundles.append(work / f"{host}.bundle")
        ledger.run("publish", "--out", bundles[-1])
    together = Ledger(binary, work / "together")
    together.run("verify", dataset)
    together.run("import", *bundles)
    rows = together.json("report")["rows"]
    unpooled = (row for row in rows if row["model"] and row["dataset"] != "all")
    return [row | {"slice": row["dataset"]} | {name: row[name]["rate"] for name in RATES} for row in unpooled]


def differences(found: Rows, expected: Rows) -> list[str]:
    def key(row: dict[str, Any]) -> list[str]:
        return [str(row[name]) for name in ["model", "method", "defense_hash", "scoring_hash", "slice"]]

    def same(ours: float | None, theirs: float | None) -> bool:
        return ours == theirs or (ours is not None and theirs is not None and math.isclose(ours, theirs))

    if sorted(map(key, found)) != sorted(map(key, expected)):
        return [f"its {len(found)} rows are not the report's {len(expected)}"]
    return [
        f"{key(ours)}: {name} is {ours[name]}, and in the report {theirs[name]}"
        for ours, theirs in zip(sorted(found, key=key), sorted(expected, key=key), strict=True)
        for name in RATES + COUNTS
        if not same(ours[name], theirs[name])
    ]


def main(binary: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        dataset, failed = Path(scratch) / "dataset", False
        expected = reported(Path(binary).resolve(), Path(scratch), dataset)
        agrees = f"all {len(expected)} rows, over {sum(row['trials'] for row in expected)} trials, are the report's"
        for name, engine in [("DuckDB", in_duckdb), ("Spark", in_spark)]:
            wrong = differences(engine(dataset), expected)
            print("\n".join(f"{name}: {line}" for line in wrong or [agrees]))
            failed |= bool(wrong)
    return int(failed or not expected)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
