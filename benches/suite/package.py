"""The Python package's side of a benchmark. It runs in a process of its own, so that its memory is its own."""

import json
import resource
import sys
import time

import gateledger
import pyarrow


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def replay(ledger: gateledger.Ledger) -> int:
    return ledger.replay("source", defense=lambda step: "secret" not in str(step.arguments)).trials


def stream(ledger: gateledger.Ledger) -> int:
    return sum(batch.num_rows for batch in pyarrow.RecordBatchReader.from_stream(ledger.table("trials")))


if __name__ == "__main__":
    job, path = sys.argv[1:]
    before, start = peak_megabytes(), time.perf_counter()
    trials = {"replay": replay, "stream": stream}[job](gateledger.Ledger.open(path))
    seconds = time.perf_counter() - start
    print(json.dumps({"trials": trials, "seconds": seconds, "more_megabytes": peak_megabytes() - before}))
