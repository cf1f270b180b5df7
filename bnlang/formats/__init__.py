"""Other tools' files, to and from a network."""

from __future__ import annotations

import os
from importlib import import_module

from bnlang import files
from bnlang.errors import BnError, Place
from bnlang.network import Network

# Each extension's module. It is imported on use, so that a BIF file does not wait for an XML parser.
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


def _format(path):
    return import_module(f"bnlang.formats.{EXTENSIONS[files.extension(path)]}")
