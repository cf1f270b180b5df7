"""Reading model files within the size limit, and writing any file whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from bnlang.errors import BnError, Place, TooLarge

FilePath = str | os.PathLike[str]

MAX_MODEL_BYTES = 256 * 2**20


def extension(path: FilePath) -> str:
    """The lower-case extension that names a file's format: `bif` for `Alarm.BIF.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1][1:]


def is_gzipped(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def read_bytes(path: FilePath) -> bytes:
    """A model file's content, unpacked if its name ends in `.gz`."""
    place = Place(os.fspath(path))
    try:
        with open(path, "rb", buffering=0) as file:
            return _unpacked(file, place) if is_gzipped(path) else _up_to_limit(file, place)
    except OSError as error:
        raise BnError(f"cannot read this file: {error.strerror or error}", place=place) from None


def check_model_size(size: int, path: FilePath) -> None:
    if size > MAX_MODEL_BYTES:
        mend = "shorten its long tables with `else`, named keys or noisy_or"
        raise TooLarge("a model file may hold 256 MB at most, unpacked", mend, Place(os.fspath(path)))


def decode(content: bytes, file: str) -> str:
    """UTF-8 text, less any byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(file, error.object.count(b"\n", 0, error.start) + 1)
        raise BnError("this is not UTF-8 text", "save the model as plain text in UTF-8", place) from None


@contextmanager
def writing(path: FilePath) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only once the block has ended well. `.gz` is packed."""
    try:
        with _replacing(os.fspath(path)) as file:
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


def same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.isfile(first) and os.path.isfile(second) and os.path.samefile(first, second)


def protect_inputs(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse an output that is one of the inputs, under any of its names."""
    for path in inputs:
        if same_file(output, path):
            raise BnError(f"the output would replace the input {os.fspath(path)}", "write to another file")


def _up_to_limit(file: IO[bytes], place: Place) -> bytes:
    pieces, size = [], 0
    while piece := file.read(min(max(size, 2**16), 2**22)):
        pieces.append(piece)
        size += len(piece)
        check_model_size(size, place.file)
    return b"".join(pieces)


def _unpacked(file: IO[bytes], place: Place) -> bytes:
    import gzip
    import zlib

    try:
        return _up_to_limit(gzip.GzipFile(fileobj=file), place)  # type: ignore[arg-type]
    except (EOFError, zlib.error) as error:
        raise BnError(f"this archive is damaged: {error}", place=place) from None


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be renamed over
        with open(path, "wb") as file:
            yield file
        return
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
