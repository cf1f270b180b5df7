"""XML for XMLBIF and XDSL, as elements that know their line. No entity is expanded, and no other file is opened."""

from __future__ import annotations

import re
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from bnlang.errors import BnError, Place, clipped
from bnlang.formats.common.cpts import Words
from bnlang.system.files import ENCODING_ADVICE

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'

# Malformed, but found in real files: JavaBayes opens with `<?XML`, and one release of aGrUM writes `<!- comments ->`.
_MALFORMED = re.compile(r"<\?XML[^<>]*>|<!- [^<>]*->")
_LATE_DECLARATION = re.compile(r"\A(\s+)(<\?xml [^<>]*>)")


class Element:
    """Tags and the keys of attributes are in lower case, with no namespace."""

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.attributes, self.line = tag, attributes, line
        self.children: list[Element] = []
        self.pieces: list[str] = []

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def texts(self, *tags: str) -> list[str]:
        return ["".join(child.pieces).strip() for child in self.all(*tags)]

    def text(self, tag: str) -> str:
        return " ".join(self.texts(tag))

    def words(self, tag: str) -> Words:
        """The words of the children with this tag; none, at this element's line, if there is no such child."""
        found = self.all(tag)
        return _ElementWords(" ".join("".join(child.pieces) for child in found), found[0].line if found else self.line)


class _ElementWords(Words):
    """Words whose positions are line numbers."""

    def _position_of_offset(self, offset: int) -> int:
        return self.at + self.text.count("\n", 0, offset)


class _TreeBuilder:
    """Receives the parser's events. ElementTree's own builder does not record lines."""

    def __init__(self) -> None:
        self.open = [Element("", {}, 0)]
        self.parser = DefusedXMLParser(target=self)
        self.expat = self.parser.parser
        self.expat.specified_attributes = True  # or a DTD's default values would be copied into every element

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        lowered = {key.lower(): value for key, value in attributes.items()}
        element = Element(tag.rpartition("}")[2].lower(), lowered, self.expat.CurrentLineNumber)
        self.open[-1].children.append(element)
        self.open.append(element)

    def end(self, tag: str) -> None:
        self.open.pop()

    def data(self, text: str) -> None:
        self.open[-1].pieces.append(text)

    def comment(self, text: str) -> None:
        """A comment parts the words around it, and its line ends still count."""
        self.data("\n" * text.count("\n") or " ")


def parse(text: str, file: str, root: str) -> Element:
    """The root element, which must have this tag."""
    mended = _MALFORMED.sub(lambda found: re.sub(r"\S", "", found[0]), _LATE_DECLARATION.sub(r"\2\1", text))
    builder = _TreeBuilder()
    try:
        builder.parser.feed(mended)
        builder.parser.close()
    except ParseError as error:
        place = Place(file, error.position[0], error.position[1] + 1)
        raise BnError(f"this is not well-formed XML: {ErrorString(error.code)}", place=place) from None
    except DefusedXmlException:
        place = Place(file, builder.expat.CurrentLineNumber)
        raise BnError("this file declares an entity, which is never expanded", "write its text out", place) from None
    except UnicodeEncodeError as error:
        raise BnError(
            "this is not UTF-8 text", ENCODING_ADVICE, Place(file, text.count("\n", 0, error.start) + 1)
        ) from None
    (found,) = builder.open[0].children
    if found.tag != root.lower():
        mend = "XMLBIF (.xml, .xmlbif) starts with <BIF>, and GeNIe's .xdsl with <smile>"
        raise BnError(f"this file starts with <{clipped(found.tag)}>, not <{root}>", mend, Place(file, found.line))
    return found
