"""Size limits that protect against decompression bombs. Each is far above the size of any museum's export."""

from collections.abc import Iterable

from sfumato.errors import SfumatoError

MAX_FILE_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_CELL_CHARACTERS = 200_000
MAX_ROW_CHARACTERS = 500_000
MAX_NESTING_DEPTH = 30
# A file may expand to a base number of characters plus a number for each of its bytes, up to `MAX_CHARACTERS`.
BASE_CHARACTER_LIMIT = 50_000_000
MAX_CHARACTERS_PER_BYTE = 500
MAX_CHARACTERS = 2_000_000_000

SPLIT_FILE_HINT = "Split it, or leave out columns."


class SizeLimits:
    """The limits for one file or document of `byte_count` bytes, and a running total of the characters read from it.

    The constructor and every `check_` method raise `SfumatoError`, naming `source`, if a limit is exceeded.
    """

    def __init__(self, source: str, byte_count: int = MAX_FILE_BYTES) -> None:
        if byte_count > MAX_FILE_BYTES:
            raise SfumatoError(f"{source} is over {MAX_FILE_BYTES // 10**9} GB.", SPLIT_FILE_HINT)
        self.source = source
        self._character_limit = min(BASE_CHARACTER_LIMIT + MAX_CHARACTERS_PER_BYTE * byte_count, MAX_CHARACTERS)
        self._character_count = 0

    def check_character_count(self, character_count: int) -> None:
        """Check a measured or estimated size of the whole text. It is not added to the running total."""
        if character_count > self._character_limit:
            raise SfumatoError(
                f"{self.source} unpacks to over {self._character_limit / 1e6:,.0f} million characters.",
                "Leave out columns that repeat a long text, or split it.",
            )

    def check_shape(self, row_count: int, column_count: int) -> None:
        """Check the numbers of rows, columns and cells."""
        for count, limit, unit in (
            (row_count, MAX_ROWS, "rows"),
            (column_count, MAX_COLUMNS, "columns"),
            (row_count * column_count, MAX_CELLS, "cells"),
        ):
            if count > limit:
                raise SfumatoError(f"{self.source} has over {limit:,} {unit}.", SPLIT_FILE_HINT)

    def check_row(self, line_number: int, texts: Iterable[str]) -> None:
        """Check the lengths of one row and of its cells, and add the row to the running total."""
        cell_lengths = [len(text) for text in texts]
        row_length = sum(cell_lengths)
        if row_length > MAX_CELL_CHARACTERS and max(cell_lengths) > MAX_CELL_CHARACTERS:
            raise self.build_cell_length_error(line_number)
        if row_length > MAX_ROW_CHARACTERS:
            raise SfumatoError(
                f"{self.source}, row {line_number}: over {MAX_ROW_CHARACTERS:,} characters.",
                "Leave out its longest columns.",
            )
        self._character_count += row_length
        self.check_character_count(self._character_count)

    def build_cell_length_error(self, line_number: int) -> SfumatoError:
        """Return the error for a cell at `line_number` that exceeds `MAX_CELL_CHARACTERS`."""
        return SfumatoError(
            f"{self.source}, row {line_number}: a cell has over {MAX_CELL_CHARACTERS:,} characters.",
            "Shorten it, or close any quotation mark that is open.",
        )
