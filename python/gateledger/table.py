"""An export's table, with no file in between."""

from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import pandas


class Table:
    """An Arrow stream. Give it to `pyarrow.table`, `polars.DataFrame` or a query of DuckDB's.

    It is of the ledger as it stood when `Ledger.table` was called. Each reader gets all of it anew, a batch at a time.
    """

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._native.columns()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def to_pandas(self) -> "pandas.DataFrame":
        """The whole table as a data frame. It needs pandas and pyarrow."""
        import pyarrow

        return pyarrow.table(self).to_pandas()
