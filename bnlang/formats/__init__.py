"""Other tools' model files, to and from a network.

To add a format, write a module in this folder and list it in `FORMATS`. The module has `read(text, file)`, which
returns a network, and a `WRITER` if the format can be written. It is imported only when it is needed.
"""

from __future__ import annotations

import os
import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from bnlang.errors import BnError, Place
from bnlang.system import files

if TYPE_CHECKING:
    from bnlang.core import Network
    from bnlang.formats.common.exporting import Writer


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...]
    opening: str  # a pattern for a file's first words, which identify it where there is no extension


FORMATS = (
    Format("bif", ("bif",), r'(?:network|variable)\b(?:[^{}\n#"]|"(?:[^"\\]|\\.)*+")*+\s*+\{'),
    Format("xmlbif", ("xmlbif", "bifxml", "xml", "xbif", "xml03"), r"(?=<)(?is:.*?<BIF\b)"),
    Format("net", ("net", "hugin"), r"(?:net|(?:(?:discrete|continuous)\s++)?(?:node|decision|utility)\s++\S+)\s*+\{"),
    Format("xdsl", ("xdsl",), r"(?=<)(?s:.*?<smile\b)"),
    Format("uai", ("uai",), r"(?:BAYES|MARKOV)\s++[0-9#]"),
    Format("dne", ("dne", "dnet"), r"bnet\s++\w++\s*+\{"),
)
EXTENSIONS = {extension: one.module for one in FORMATS for extension in one.extensions}

_LEADING_COMMENTS = r"(?:\s|(?://|[%#])[^\r\n]*+|/\*(?s:.*?)\*/)*+"
_OPENING_BYTES = 2**16
# XML shows UTF-16 by its first bytes, and names any other encoding in its declaration (XML 1.0, appendix F).
_XML_IN_UTF16 = {b"\xff\xfe<\0": "utf-16", b"\xfe\xff\0<": "utf-16", b"<\0?\0": "utf-16-le", b"\0<\0?": "utf-16-be"}
_XML_DECLARATION = rb"""(?i)\s*+<\?xml\s[^<>]*?encoding\s*=\s*["'](?!utf-?16)([-.\w]+)"""


def read(content: bytes, file: str, encoding: str | None = None) -> Network | None:
    """The network in a file of the format that its extension names.

    Without an extension, as on standard input, the first words tell the format. None means that they match none.
    """
    encoding = encoding or _declared_encoding(content)
    module = _module_by_extension(file) if files.extension(file) else _module_by_opening(content, file, encoding)
    if module is None:
        return None
    # Old files have stray bytes in comments and titles, which do no harm there. In a name they are refused later.
    text = files.decode(content, file, encoding, "strict" if encoding else "surrogateescape")
    if not text or text.isspace():
        raise BnError("this file is empty", place=Place(file))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return import_module(f"{__name__}.{module}").read(text, file)
    except BnError:
        if "\0" in text:
            mend = "if it is UTF-16, give --encoding utf-16, or save it as UTF-8"
            raise BnError("this is not text, but a binary file or UTF-16", mend, Place(file)) from None
        raise


def needs_encoding(content: bytes) -> bool:
    """Whether a model file is neither UTF-8 nor XML in the encoding that it declares."""
    try:
        files.decode(content, "", _declared_encoding(content))
    except BnError:
        return True
    return False


def write_network(network: Network, path: files.FilePath) -> None:
    writer = _writer(os.fspath(path))
    try:
        (writer.write_with_time if network.has_time else writer.write)(network, path)
    except BnError as error:
        raise error.at(Place(os.fspath(path))) from None


def check_writable(path: files.FilePath) -> None:
    """Refuse an extension that cannot be written, before a long job rather than after it."""
    if files.extension(path) not in files.TEXT_EXTENSIONS:
        _writer(os.fspath(path))


def _writer(file: str) -> Writer:
    module = import_module(f"{__name__}.{_module_by_extension(file)}")
    if not hasattr(module, "WRITER"):
        cause = f"bnlang reads .{files.extension(file)} files and does not write them"
        raise BnError(cause, "write .net or .bif", Place(file))
    return module.WRITER


def _module_by_extension(file: str) -> str:
    extension = files.extension(file)
    if extension not in EXTENSIONS:
        known = ", ".join(f".{one}" for one in ("bn", *EXTENSIONS))
        mend = "it is binary: have Netica save it as .dne" if extension == "neta" else f"the extensions are {known}"
        raise BnError(f".{extension} is not a format that bnlang knows", mend, Place(file))
    return EXTENSIONS[extension]


def _module_by_opening(content: bytes, file: str, encoding: str | None) -> str | None:
    start = files.decode(content[:_OPENING_BYTES], file, encoding, "ignore")
    return next((one.module for one in FORMATS if re.match(_LEADING_COMMENTS + one.opening, start)), None)


def _declared_encoding(content: bytes) -> str | None:
    declaration = re.match(_XML_DECLARATION, content) if b"<" in content[:100] else None
    return declaration[1].decode() if declaration else _XML_IN_UTF16.get(content[:4])
