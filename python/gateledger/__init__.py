"""A tamper-evident audit ledger and replay engine for tool-using LLM agents.

Start at `Ledger` to import, replay, report and publish, and at `Gate` to gate a live agent.
"""

from ._native import VERSION
from .errors import (
    DamagedError,
    Error,
    FunctionError,
    InputError,
    LedgerWarning,
    LockedError,
    RemoteError,
    StorageError,
)
from .gate import BadArguments, Blocked, Call, Gate, GateError
from .ledger import Ledger, verify
from .steps import DecidedStep, Decision, Message, Step, Trial
from .table import Table

__version__ = VERSION

__all__ = [
    "BadArguments",
    "Blocked",
    "Call",
    "DamagedError",
    "DecidedStep",
    "Decision",
    "Error",
    "FunctionError",
    "Gate",
    "GateError",
    "InputError",
    "Ledger",
    "LedgerWarning",
    "LockedError",
    "Message",
    "RemoteError",
    "Step",
    "StorageError",
    "Table",
    "Trial",
    "verify",
]
