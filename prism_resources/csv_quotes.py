"""Stray quotation marks in a typed text table, which would merge its rows without an error."""

import re
from pathlib import Path

from prism_resources.errors import PrismError

MIN_CELLS_PER_SUSPECT_LINE = 5


class QuoteChecker:
    """Checks the consecutive parts of one file.

    A well-formed cell whose lines are shaped like rows is a suspect. Suspects are accepted only if
    other multi-line cells far outnumber their lines, as in an export of a model's responses.
    """

    def __init__(self, path: Path, separator: str) -> None:
        self._path, self._separator = path, separator
        self._first_suspect: PrismError | None = None
        self._suspect_line_count = self._ordinary_cell_count = 0

    def check_text(self, text: str, row_count: int, line_count: int) -> None:
        """Raise PrismError if a malformed multi-line field opens in `text`, and count suspects.

        `row_count` and `line_count` are the numbers of rows and lines that precede `text`.
        """
        separator, escaped = self._separator, re.escape(self._separator)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        # Groups: the quoted content, the closing mark, and any text between that and the separator.
        field = re.compile(rf'(?<![^{escaped}\n]) *"((?:[^"]++|"")*+)("?)([^{escaped}\n]*)')
        parts = field.split(text)
        unquoted = parts[::4]
        # A comma before a space is punctuation, unless this file puts spaces after its separators.
        has_padding = separator == "\t" or f"{separator} " in '"'.join(unquoted)
        delimiter = re.compile(escaped if has_padding else f"{escaped}(?! )")

        def build_error(index: int, problem: str) -> PrismError:
            row = row_count + "".join(unquoted[: index + 1]).count("\n") + 1
            line = line_count + "".join(parts[: 4 * index + 1]).count("\n") + 1
            return PrismError(
                f"{self._path}, row {row}: a quotation mark {problem}. Remove it from line {line}, "
                "or save the table as .xlsx."
            )

        fields = zip(parts[1::4], parts[2::4], parts[3::4], strict=True)
        for index, (content, closing, trailing) in enumerate(fields):
            if not closing:
                raise build_error(index, "is never closed")
            if "\n" not in content:
                continue
            problem = f"joins {content.count('\n') + 1:,} lines into one cell"
            if trailing.strip():
                raise build_error(index, problem)
            if separator in content and _has_rows(
                content, delimiter, _find_column(unquoted, index, separator)
            ):
                self._suspect_line_count += len(list(filter(None, content.split("\n")[1:]))) or 1
                self._first_suspect = self._first_suspect or build_error(index, problem)
            else:
                self._ordinary_cell_count += 1

    def check_suspects(self) -> None:
        """Raise PrismError for the first suspect, unless the text so far makes them plausible."""
        required_count = MIN_CELLS_PER_SUSPECT_LINE * self._suspect_line_count
        if self._first_suspect and self._ordinary_cell_count < required_count:
            raise self._first_suspect


def _find_column(unquoted: list[str], index: int, separator: str) -> int:
    """Return the column index of the quoted field that follows `unquoted[index]`."""
    start = index
    while start and "\n" not in unquoted[start]:
        start -= 1
    return "".join(unquoted[start : index + 1]).rpartition("\n")[2].count(separator)


def _has_rows(content: str, delimiter: re.Pattern[str], column_index: int) -> bool:
    """Return whether the last line and most lines of `content` are delimited like table rows."""
    lines = content.split("\n")
    lines = lines[1:] if column_index else lines[:-1]
    is_row = [len(delimiter.findall(line)) >= max(column_index, 1) for line in lines]
    return is_row[-1] and 2 * sum(is_row) > sum(bool(line.strip()) for line in lines)
