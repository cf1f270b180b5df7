"""Formatting a file, in its own encoding."""

from __future__ import annotations

import codecs

from bnlang import language
from bnlang.errors import BnError, Place
from bnlang.language.printer.formatter import formatted
from bnlang.queries import REGISTRY
from bnlang.system import files


def reformatted(path: str, encoding: str | None) -> tuple[bytes, bytes]:
    """A file's content, and what that is once formatted. A model with any mistake is refused."""
    content = files.read_bytes(path)
    if files.extension(path) not in files.TEXT_EXTENSIONS:
        raise BnError("only .bn files are formatted", "`bnlang convert` makes one", Place(path))
    text = files.decode(content, path, encoding)
    language.read_model(text, path, REGISTRY)
    tidy = formatted(text, path)
    if tidy == text:
        return content, content
    codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):  # left to itself, Python would write this machine's byte order
        codec += "-be" if content.startswith("\ufeff".encode(f"{codec}-be")) else "-le"
    mark = "\ufeff" * content.decode(codec).startswith("\ufeff")
    return content, (mark + tidy).encode(codec)
