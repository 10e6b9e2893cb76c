"""What gateledger raises, and what it warns of."""


class Error(Exception):
    """Something could not be done.

    Attributes:
        cause: What went wrong. It may quote users' and models' text as it is.
        place: Where, such as a file and a line, if that is known.
        hint: What could be done about it, if there is advice.
    """

    def __init__(self, cause: str, place: str | None = None, hint: str | None = None) -> None:
        super().__init__(cause, place, hint)
        self.cause, self.place, self.hint = cause, place, hint

    def __str__(self) -> str:
        message = printable(f"{self.place}: {self.cause}" if self.place else self.cause)
        return f"{message}\nhint: {printable(self.hint)}" if self.hint else message


class InputError(Error):
    """A file or an argument is not acceptable."""


class StorageError(Error):
    """The operating system refused a read or a write."""


class LockedError(Error):
    """Another process is writing to the ledger."""


class DamagedError(Error):
    """Stored data fails a check."""


class RemoteError(Error):
    """A server failed, or could not be reached."""


class FunctionError(Error):
    """Your defense or scorer failed. Its own exception is the `__cause__`.

    Attributes:
        trial: The number of the trial that it was asked about, which `Ledger.show` takes.
    """

    trial: int


class LedgerWarning(UserWarning):
    """Something that you should know, though the work went on."""


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
