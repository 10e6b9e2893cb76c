"""One fault and its checks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random


class Violation(Exception):
    """The binary broke a promise."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


@dataclass
class Case:
    """Each case has its own generator, so that it can be run alone."""

    folder: Path
    random: Random
    story: list[str] = field(default_factory=list)


# A check gives the heading under which its case is counted.
Check = Callable[[Case], str]
