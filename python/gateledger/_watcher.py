"""Showing one call's progress, and passing on its warnings."""

import sys
import warnings
from typing import NoReturn

from tqdm import tqdm

from .errors import LedgerWarning, printable


class Watcher:
    """The native module calls it from any thread. Warnings wait until the call is over, so that they name its line."""

    def __init__(self, shows_progress: bool | None) -> None:
        if shows_progress is None:
            shows_progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._shows_progress = shows_progress
        self._bar: tqdm[NoReturn] | None = None
        self._warnings: list[str] = []

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()
        for text in self._warnings:
            # Above this are the ledger's method, and then its caller.
            warnings.warn(printable(text), LedgerWarning, stacklevel=3)

    def warning(self, text: str) -> None:
        self._warnings.append(text)

    def progress(self, unit: str, done: int, total: int | None, is_over: bool) -> None:
        if is_over:
            self._close_bar()
        elif self._shows_progress:
            if self._bar is None:
                self._bar = tqdm(desc=unit, total=total, initial=done, unit="", leave=False)
            self._bar.update(done - self._bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
