"""Paths and files: reading within the size limit, atomic writes, and locks for updates."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from io import BytesIO
from typing import IO

from bnlang.errors import BnError, Place, TooLarge, as_given, clipped

FilePath = str | os.PathLike[str]

MAX_MODEL_BYTES = 256 * 2**20
STANDARD_INPUT = "/dev/stdin"
ENCODING_ADVICE = "name its encoding with --encoding cp1252, gbk, utf-16 or the like, or save it as UTF-8"
TEXT_EXTENSIONS = ("bn", "txt", "")  # of models in bnlang's own language
PARQUET = ("parquet", "pq")
WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")


def path_text(path: FilePath) -> str:
    """A path as text, if the operating system can take it."""
    text = os.fspath(path)
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise BnError(f"{clipped(ascii(text))} is not a path: it has a character that no file name can hold")


def expand(path: FilePath) -> list[str]:
    """The data files that a path stands for: itself, the matches of its `*`, or the Parquet files in its folder."""
    import glob

    text = path_text(path)
    is_pattern = "*" in text and not os.path.exists(text)
    found: list[str] = []
    for match in glob.glob(glob.escape(text).replace("[*]", "*"), recursive=True) if is_pattern else [text]:
        if os.path.isdir(match):  # names that start with _ are a writer's own, such as Spark's _temporary
            names = glob.glob("**", root_dir=match, recursive=True)
            parts = (name for name in names if extension(name) in PARQUET and f"{os.sep}_" not in os.sep + name)
            found += filter(os.path.isfile, (os.path.join(match, part) for part in parts))
        else:
            found.append(match)
    return sorted(set(found), key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def extension(path: FilePath) -> str:
    """The lower-case extension that names a file's format: `bif` for `Alarm.BIF.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1][1:]


def is_gzipped(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def read_bytes(path: FilePath) -> bytes:
    """A model file's content, unpacked if it is gzipped."""
    place = Place(path_text(path))
    try:
        if path == STANDARD_INPUT:  # not opened by name: a socket cannot be, and Windows has no such file
            if sys.stdin is None:
                raise BnError("standard input is closed", "name a file, or pipe one in")
            content = _up_to_limit(sys.stdin.buffer, place)
        else:
            with open(path, "rb", buffering=0) as file:
                content = _up_to_limit(file, place)
        return _unpacked(content, place) if is_gzipped(path) else content
    except OSError as error:
        raise BnError(f"cannot read this file: {error.strerror or error}", place=place) from None


def check_model_size(size: int, path: FilePath) -> None:
    if size > MAX_MODEL_BYTES:
        mend = "shorten its long tables with `else`, named keys or noisy_or"
        raise TooLarge("a model file may hold 256 MB at most, unpacked", mend, Place(os.fspath(path)))


def decode(content: bytes, file: str, encoding: str | None = None, errors: str = "strict") -> str:
    """A model file's text, less any byte-order mark. The default is UTF-8."""
    try:
        return content.decode(encoding or "utf-8", errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        place = Place(file, error.object.count(b"\n", 0, error.start) + 1)
        raise BnError(f"this is not {encoding or 'UTF-8'} text", ENCODING_ADVICE, place) from None
    except (LookupError, TypeError, ValueError):
        raise BnError(f"there is no encoding {as_given(encoding)}", ENCODING_ADVICE, Place(file)) from None


@contextmanager
def writing(path: FilePath) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only once the block has ended well. `.gz` is packed."""
    try:
        with _opened_for_writing(path_text(path)) as file:
            if is_gzipped(path):
                import gzip

                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    yield packed  # type: ignore[misc]
            else:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BnError(f"cannot write this file: {error.strerror or error}", place=Place(os.fspath(path))) from None


@contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Wait for other processes that hold this file's lock, and hold it for the block. A thread may take it twice."""
    from filelock import FileLock

    folder, name = os.path.split(os.path.realpath(path_text(path)))
    lock = FileLock(os.path.join(folder, f".{name}.lock"), is_singleton=True)
    with ExitStack() as stack:
        try:
            os.stat(folder)  # or filelock would make it
            stack.enter_context(lock)
        except OSError as error:
            raise BnError(f"cannot lock this file: {error.strerror or error}", place=Place(os.fspath(path))) from None
        yield


class FileVersion:
    """The state of a file when it was read, by which a later save sees that another process has written it since."""

    def __init__(self, path: FilePath) -> None:
        self.path = os.path.abspath(path_text(path))
        self._stamp = self._current()

    @property
    def has_changed(self) -> bool:
        return self._current() != self._stamp

    @contextmanager
    def replacing(self, *, check: bool) -> Iterator[None]:
        """A block in which to write the next version. With `check`, it is refused if another came in between."""
        with locked(self.path) if check else nullcontext():
            if check and self.has_changed:
                cause = "this file has changed since it was loaded, and saving the update would lose that change"
                mend = "load, learn and save again, inside `with bnlang.locked(path):`; or pass overwrite=True"
                raise BnError(cause, mend, Place(self.path))
            yield
            self._stamp = self._current()

    def _current(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None


def same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.isfile(first) and os.path.isfile(second) and os.path.samefile(first, second)


def protect_inputs(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse an output that is one of the inputs, under any of its names."""
    for path in (file for given in inputs for file in expand(given)):
        if same_file(output, path):
            raise BnError(f"the output would replace the input {os.fspath(path)}", "write to another file")


def _up_to_limit(file: IO[bytes], place: Place) -> bytes:
    pieces, size = [], 0
    while piece := file.read(min(max(size, 2**16), 2**22)):
        pieces.append(piece)
        size += len(piece)
        check_model_size(size, place.file)
    return b"".join(pieces)


def _unpacked(content: bytes, place: Place) -> bytes:
    import gzip
    import zlib

    try:
        return _up_to_limit(gzip.GzipFile(fileobj=BytesIO(content)), place)  # type: ignore[arg-type]
    except (EOFError, zlib.error) as error:
        raise BnError(f"this archive is damaged: {error}", place=place) from None


def _opened_for_writing(path: str) -> AbstractContextManager[IO[bytes]]:
    """Only a regular file is replaced. `/dev/stdout` may lead to one, such as a log, but must be written in place."""
    process, descriptor = _descriptor(path)
    if process == os.getpid():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        return open(descriptor, "wb", closefd=False)
    if process or (os.path.exists(path) and not os.path.isfile(path)):
        return open(path, "ab")
    return _replacing(path)


def _descriptor(path: str) -> tuple[int, int]:
    """The process and the open file descriptor that a path such as `/dev/fd/1` names, through any links; or zeros."""
    for _ in range(40):  # links may form a loop
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if match := re.fullmatch(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d{1,9})", path):
            return int(match[1] or os.getpid()), int(match[2])
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return 0, 0


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    target = os.path.realpath(path)  # a link stays a link
    draft = os.path.join(os.path.dirname(target), f".bnlang-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                open(target, "ab").close()  # fails on a read-only file, which a rename would not
                os.chmod(draft, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
