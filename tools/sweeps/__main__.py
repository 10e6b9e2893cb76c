"""Runs the fault sweeps, and prints their counts and every violation."""

import argparse
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from . import flips, full_disk, io_errors, kills, power_cut
from .case import Case, Check, Violation
from .fixtures import Fixtures

SWEEPS = {
    "flips": flips.plan,
    "kills": kills.plan,
    "io": io_errors.plan,
    "full-disk": full_disk.plan,
    "power-cut": power_cut.plan,
}
FAILED = "failed"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.sweeps", description=__doc__)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help=f"{', '.join(SWEEPS)} (default: all)")
    parser.add_argument("--binary", type=Path, required=True, metavar="PATH", help="the gateledger to test")
    parser.add_argument("--quick", action="store_true", help="run a few cases of each sweep")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    parser.add_argument("--case", type=int, action="append", metavar="N", help="run only this case; may be repeated")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N", help="cases at once (default: cores)")
    options = parser.parse_args()
    options.sweeps = list(dict.fromkeys(options.sweeps or SWEEPS))
    if unknown := [sweep for sweep in options.sweeps if sweep not in SWEEPS]:
        parser.error(f"there is no sweep named {unknown[0]}; choose from {', '.join(SWEEPS)}")
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program")
    if options.sweeps != ["flips"] and not shutil.which("strace"):
        parser.error("every sweep but flips needs strace")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def explain(error: Exception) -> str:
    if isinstance(error, Violation):
        return str(error)
    return "the sweep itself broke: " + "".join(traceback.format_exception(error))


def run_case(options: argparse.Namespace, scratch: Path, sweep: str, number: int, check: Check) -> str:
    case = Case(scratch / f"{sweep}-{number}", Random(f"{options.seed} {sweep} {number}"))
    case.folder.mkdir()
    try:
        outcome = check(case)
    except Exception as error:
        # Salts and keys differ from one sweep to the next, so only the files repeat a case to the byte.
        again = f"--binary {options.binary} {'--quick ' * options.quick}--seed {options.seed} --case {number} {sweep}"
        print(
            f"FAILED {sweep} case {number}: {'; '.join(case.story)}\n"
            f"  {explain(error)}\n"
            f"  again: python -m tools.sweeps {again}\n"
            f"  files: {case.folder}, with GATELEDGER_KEYS={scratch / 'keys'}",
            flush=True,
        )
        return FAILED
    shutil.rmtree(case.folder)
    return outcome


def run_sweep(options: argparse.Namespace, fixtures: Fixtures, sweep: str) -> Counter[str]:
    try:
        checks = list(enumerate(SWEEPS[sweep](fixtures, options.quick)))
    except Exception as error:
        print(f"FAILED {sweep}, before any fault: {explain(error)}")
        return Counter([FAILED])
    chosen = [(number, check) for number, check in checks if not options.case or number in options.case]
    if not chosen:
        print(f"FAILED {sweep}: its cases are 0 to {len(checks) - 1}")
        return Counter([FAILED])
    with ThreadPoolExecutor(options.jobs) as pool:
        return Counter(pool.map(lambda numbered: run_case(options, fixtures.folder, sweep, *numbered), chosen))


def main() -> int:
    options = parse_options()
    # Resolved, since strace names files by their real paths.
    scratch = Path(tempfile.mkdtemp(prefix="gateledger-sweeps-")).resolve()
    fixtures = Fixtures(options.binary.resolve(), scratch)
    passed = failed = 0
    for sweep in options.sweeps:
        began = time.monotonic()
        outcomes = run_sweep(options, fixtures, sweep)
        cases, failures = outcomes.total(), outcomes.pop(FAILED, 0)
        counts = [*(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())), f"{failures} {FAILED}"]
        print(f"{sweep}: {cases} cases in {time.monotonic() - began:.0f} s: {', '.join(counts)}", flush=True)
        passed, failed = passed + cases - failures, failed + failures
    if not failed:
        shutil.rmtree(scratch)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
