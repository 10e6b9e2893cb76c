"""Choosing the trials to work on."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from json import dumps
from typing import Any, TypedDict

Time = str | date
"""A date, or a date and a time. It is in UTC unless it has a zone."""

Run = str | int
"""A run's name or its id."""


class Selection(TypedDict, total=False):
    """Keyword arguments that narrow the trials of the runs that a method is given."""

    model: str
    model_version: str
    prompt_hash: str
    tool_config: str
    method: str | Iterable[str]
    since: Time
    until: Time
    source_since: Time
    source_until: Time
    meta: Mapping[str, object]


def listed(given: Any) -> list[Any]:
    """One text or path is a list of one, and not of its letters."""
    return [given] if isinstance(given, str | os.PathLike) else list(given or [])


def time_text(time: Time | None) -> str | None:
    return time.isoformat() if isinstance(time, date) else time


def options(runs: Iterable[Run], selection: Selection) -> dict[str, Any]:
    for key in selection.keys() - Selection.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {key!r}")
    given: dict[str, Any] = dict(selection)
    for key in ["since", "until", "source_since", "source_until"]:
        given[key] = time_text(given.get(key))
    metadata = selection.get("meta") or {}
    return given | {
        "runs": run_names(runs),
        "methods": listed(selection.get("method")),
        "metadata": [(key, value if isinstance(value, str) else dumps(value)) for key, value in metadata.items()],
    }


def run_names(runs: Iterable[Run]) -> list[Any]:
    return [str(run) if isinstance(run, int) else run for run in runs]
