"""The bytes of a text file, in blocks of whole rows that can be parsed apart from each other."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bnlang.data.readers.reader import RowNumbers
from bnlang.data.readers.text_rows import CLOSE_QUOTES, MAX_ROW_BYTES, quoted_cell
from bnlang.errors import BnError, DataError, Place, as_given
from bnlang.system.files import ENCODING_ADVICE


class TextBlock(NamedTuple):
    content: bytes  # UTF-8
    line: int  # the number of its first line
    start: int  # where it begins in the text
    progress: int  # how far the stored file has been read
    is_last: bool


class TextFile(NamedTuple):
    """A text file, or the whole rows between its bytes `start` and `stop`, of which the first is on `line`."""

    path: str
    name: str
    encoding: str
    is_packed: bool
    start: int = 0
    stop: int | None = None
    line: int = 1
    spool: Spool | None = None  # keeps `path` in existence, if that is a temporary file

    @property
    def is_plain(self) -> bool:
        """Whether it is stored as it is parsed, so that a reader can start in its middle."""
        return self.encoding == "utf-8" and not self.is_packed

    def spooled(self, content: Iterable[bytes]) -> TextFile:
        """A text of this name and encoding, with this content in a temporary file."""
        try:
            spool = Spool(content)
        except OSError as error:
            cause = f"cannot copy this to a temporary file: {error.strerror or error}"
            raise DataError(cause, "make room, or set TMPDIR to a folder that has some", Place(self.name)) from None
        return self._replace(path=spool.path, spool=spool)

    def rewritten(self, content: Iterable[bytes]) -> TextFile:
        """A text of this name with other content, in UTF-8."""
        return TextFile("", self.name, "utf-8", False).spooled(content)

    def blocks(self, separator: str = "", size: int = 2**20) -> Iterator[TextBlock]:
        """Blocks of about `size` bytes. With no separator, quotes mean nothing and every line is a row."""
        start, line, waiting = self.start, self.line, b""
        reads = self._reads(size)
        following = next(reads, None)
        while following:
            (content, progress), following = following, next(reads, None)
            content = waiting + content
            if start == 0 and content.startswith(codecs.BOM_UTF8):
                content, start = content[3:], 3
            end = _end_of_rows(content, separator) if following else len(content)
            is_last = following is None and self.stop is None
            if len(content) - end > MAX_ROW_BYTES or (is_last and _open_quote(content, end, separator) is not None):
                opened = _open_quote(content, len(content), separator)
                cause = "it is over 64 MB long" if opened is None else "a quote opens here and is never closed"
                rows = RowNumbers(self.name, line + count_lines(content[: opened or end]))
                raise rows.error(0, cause, CLOSE_QUOTES)
            content, waiting = content[:end], content[end:]
            if content:
                yield TextBlock(content, line, start, progress, is_last)
                start, line = start + end, line + count_lines(content)

    def first_lines(self) -> str:
        """Enough to show its layout, however wide its rows are."""
        content, lines = bytearray(), 0
        for more, _ in self._reads(2**15):
            content += more
            lines += count_lines(more)
            if lines > 40 or (lines > 4 and len(content) > 2**20):
                del content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :]
                break
            if len(content) > MAX_ROW_BYTES:
                raise RowNumbers(self.name, lines + 1).error(0, "it is over 64 MB long")
        return self.decoded(bytes(content), 1).removeprefix("\ufeff")

    def _reads(self, size: int) -> Iterator[tuple[bytes, int]]:
        """Its content as UTF-8, with how far the stored file has been read."""
        with self._explaining(), open(self.path, "rb") as stored:
            stored.seek(self.start)
            stream = gzip.GzipFile(fileobj=stored) if self.is_packed else stored
            if self.encoding != "utf-8":
                text = io.TextIOWrapper(stream, self.encoding, newline="")
                while characters := text.read(size):
                    yield characters.encode(), stored.tell()
                return
            while content := stream.read(size if self.stop is None else min(size, self.stop - stored.tell())):
                yield content, stored.tell() - self.start

    def decoded(self, content: bytes, line: int) -> str:
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            rows = RowNumbers(self.name, line + count_lines(content[: error.start]))
            raise rows.error(0, f"this is not {self.encoding.upper()} text", ENCODING_ADVICE) from None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise DataError(f"this is not {self.encoding.upper()} text", ENCODING_ADVICE, Place(self.name)) from None
        except (LookupError, ValueError):
            raise DataError(f"there is no encoding {as_given(self.encoding)}", ENCODING_ADVICE) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"this archive is damaged: {error}", place=Place(self.name)) from None
        except OSError as error:
            raise unreadable(self.name, error) from None


class Spool:
    """A temporary file that lasts as long as this object."""

    def __init__(self, content: Iterable[bytes]) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="bnlang-")
        weakref.finalize(self, os.remove, self.path)
        with open(descriptor, "wb") as file:
            file.writelines(content)


def unreadable(name: str, error: OSError) -> BnError:
    return DataError(f"cannot read this file: {error.strerror or error}", place=Place(name))


def _end_of_rows(content: bytes, separator: str) -> int:
    """Where the last whole row ends. A final carriage return may yet be followed by its line feed.

    Blank lines after that row are left for the next block, which shows whether the data goes on below them.
    """
    limit: int | None = len(content) - content.endswith(b"\r")
    while limit is not None:
        end = content.rfind(b"\n", 0, limit) + 1
        end = max(end, content.rfind(b"\r", end, limit) + 1)
        limit = _open_quote(content, end, separator)
    filled = end_of_text(content, end, b"\r\n")
    return filled and filled + 1 + content.startswith(b"\r\n", filled)


def _open_quote(content: bytes, end: int, separator: str) -> int | None:
    """Where the quoted cell opens that is still open at `end`, if there is one.

    A lone quote right after text either closes a cell or is a mere character, as in `5" nail`. Either way no cell
    is open after it, so the scan can start at such a quote near the end.
    """
    first = content.find(b'"', 0, end)
    if first < 0 or not separator:
        return None
    end = content.rfind(b'"', 0, end) + 1  # often only the header has any
    mark = re.escape(separator.encode())
    safe = re.compile(rb'[^"\r\n %b]"(?!")' % mark).search(content, max(end - 2**14, 0), end)
    quoted = re.compile(quoted_cell(separator).encode())
    for cell in quoted.finditer(content, safe.end() if safe else max(content.rfind(b"\n", 0, first), 0), end):
        if not cell[2]:
            return cell.start()
    return None


_LINE_FEED, _RETURN, _QUOTE = b'\n\r"'


def count_lines(content: bytes) -> int:
    return int(np.count_nonzero(_line_ends(content)))


def end_of_text(content: bytes, end: int, filler: bytes) -> int:
    """Where `content[:end].rstrip(filler)` ends, without those two copies of a block."""
    while end:
        start = max(end - 2**12, 0)
        if text := content[start:end].rstrip(filler):
            return start + len(text)
        end = start
    return 0


def line_starts(content: bytes) -> np.ndarray:
    return np.append(0, np.flatnonzero(_line_ends(content)) + 1)


def lines_that_start_rows(content: bytes, starts: np.ndarray, separator: str) -> np.ndarray | None:
    """The indexes of the lines that begin outside quotes. None unless quotes stand only around cells, or doubled."""
    if b'"' not in content:
        return np.arange(len(starts))
    data = np.frombuffer(b"\n%b\n" % content, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    may_adjoin = _among(f'"\r\n{separator}')
    if len(quotes) % 2 or not (may_adjoin[data[quotes[::2] - 1]] & may_adjoin[data[quotes[1::2] + 1]]).all():
        return None
    return np.flatnonzero(np.searchsorted(quotes, starts + 1) % 2 == 0)


def empty_rows(content: bytes, starts: np.ndarray, separator: str) -> np.ndarray:
    """Which of the rows start with a line of nothing but separators, spaces and quotes."""
    data = np.frombuffer(content, np.uint8)
    is_filler, is_end = _among(f' \t"{separator}'), _among("\r\n")
    rows = np.flatnonzero((is_filler | is_end).take(data.take(starts, mode="clip")) | (starts >= len(data)))
    are_empty, at = np.zeros(len(starts), bool), starts[rows]
    while len(rows):  # all rows are followed together, for as long as they show nothing
        found = np.where(at < len(data), data.take(at, mode="clip"), _LINE_FEED)
        are_empty[rows[is_end[found]]] = True
        rows, at = rows[is_filler[found]], at[is_filler[found]] + 1
    return are_empty


def _among(characters: str) -> np.ndarray:
    """For each byte, whether it is one of these."""
    table = np.zeros(256, bool)
    table[list(characters.encode())] = True
    return table


def _line_ends(content: bytes) -> np.ndarray:
    """Which bytes are the last of a line's end."""
    data = np.frombuffer(content, np.uint8)
    ends = data == _LINE_FEED
    if b"\r" in content:
        lone = data == _RETURN
        lone[:-1] &= ~ends[1:]
        ends |= lone
    return ends
