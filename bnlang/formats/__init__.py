"""Other tools' files, to and from a network."""

from __future__ import annotations

import math
import os
from importlib import import_module
from types import ModuleType

from bnlang import files
from bnlang.errors import BnError, Place, TooLarge
from bnlang.formats.export import Writer, exported
from bnlang.network import Network
from bnlang.network.tables import check_table_size
from bnlang.reporting import notes

__all__ = ["EXTENSIONS", "check_writable", "read_network", "write_network"]

# Each extension's module has `read`, and `WRITER` if the format is written. None waits for another's imports.
EXTENSIONS = {
    "bif": "bif",
    **dict.fromkeys(("xmlbif", "bifxml", "xml", "xbif", "xml03"), "xmlbif"),
    **dict.fromkeys(("net", "hugin"), "net"),
    "xdsl": "xdsl",
    "uai": "uai",
    **dict.fromkeys(("dne", "dnet"), "dne"),
}


def read_network(path: files.FilePath) -> Network:
    return _format(path).read(files.read_bytes(path), os.fspath(path))


def write_network(network: Network, path: files.FilePath) -> None:
    """Write a whole file or none, and then report whatever the format made it change or leave out."""
    writer = _writer(path)
    try:
        _check_length(_least_length(network))
        held, warnings = exported(network, writer)
        with files.writing(path) as file:
            length = 0
            for line in writer.lines(held):
                length += file.write(f"{line}\n".encode())
                _check_length(length)
    except BnError as error:
        raise error.at(Place(os.fspath(path))) from None
    for warning in warnings:
        notes.warning(warning)


def check_writable(path: files.FilePath) -> None:
    """Refuse an extension that cannot be written, before a long job rather than after it."""
    _writer(path)


def _writer(path: files.FilePath) -> Writer:
    module = _format(path)
    if not hasattr(module, "WRITER"):
        cause = f"bnlang reads .{files.extension(path)} files and does not write them"
        raise BnError(cause, "write .net or .bif", Place(os.fspath(path)))
    return module.WRITER


def _format(path: files.FilePath) -> ModuleType:
    extension = files.extension(path)
    if extension not in EXTENSIONS:
        known = ", ".join(f".{one}" for one in ("bn", *EXTENSIONS))
        mend = "it is binary: have Netica save it as .dne" if extension == "neta" else f"the extensions are {known}"
        raise BnError(f".{extension} is not a format that bnlang knows", mend, Place(os.fspath(path)))
    return import_module(f"{__name__}.{EXTENSIONS[extension]}")


def _least_length(network: Network) -> int:
    """Bytes, at four for `0.0 `: known before any noisy-OR is expanded."""
    cells = 0
    for child, parents in network.parents.items():
        shape = network.shape((*parents, child))
        check_table_size(child, shape)
        cells += math.prod(shape)
    return 4 * cells


def _check_length(length: int) -> None:
    if length > files.MAX_MODEL_BYTES:
        raise TooLarge("written in full, the tables would pass the 256 MB that a model file may hold", "keep it as .bn")
