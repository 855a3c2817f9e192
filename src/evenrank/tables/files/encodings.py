"""Bytes as UTF-8. One that fits no character is an error only in a column that is used."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from evenrank.errors import InputError
from evenrank.options import Option

REPLACEMENT = "\ufffd"
"""Stands where bytes fit no character."""
_SEVEN_BIT = ("iso2022", "hz", "utf-7")
"""Encodings whose every text would pass for UTF-8."""


class Decoding:
    """A file's text, and what reading it has shown.

    Attributes:
        encoding: The one that the first block beyond ASCII was found to have.
        damaged: Whether some bytes fit no character.
        word: Where Windows-1252 was a guess, a word that shows whether it was right.
    """

    def __init__(self, encoding: str | None, path: Path) -> None:
        """The given encoding is only for text that is not UTF-8, since a job's files may differ."""
        is_seven_bit = encoding and codecs.lookup(encoding).name.startswith(_SEVEN_BIT)
        self.encoding = encoding if is_seven_bit else None
        self._given = encoding
        self.damaged = False
        self.word: str | None = None
        self._path = path

    def blocks(self, file: IO[bytes], size: int) -> Iterator[bytes]:
        """Whole lines, about `size` bytes at a time."""
        decoder = None
        rest = ""
        while block := file.read(size) + file.readline():
            if not self.encoding and block.isascii() and b"\0" not in block:
                yield block
                continue
            self.encoding = self.encoding or self._found_in(block)
            if self.encoding == "utf-8":
                yield self.repaired(block)
                continue
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)("replace")
            lines, end, rest = (rest + decoder.decode(block)).rpartition("\n")
            self.damaged |= REPLACEMENT in lines
            if end:
                yield (lines + end).encode()
        if decoder and (rest := rest + decoder.decode(b"", final=True)):
            self.damaged |= REPLACEMENT in rest
            yield rest.encode()

    def repaired(self, text: bytes) -> bytes:
        """Text that should be UTF-8, with `REPLACEMENT` wherever it is not."""
        if _is_utf8(text):
            return text
        self.damaged = True
        return text.decode(errors="replace").encode()

    def _found_in(self, block: bytes) -> str:
        binary = block.count(b"\0", 0, 100) > 1
        if self._given and (binary or not _is_utf8(block)):
            return self._given
        if binary:  # A block of UTF-16 ends halfway through its last line feed.
            sample = block.removesuffix(b"\n") if len(block) % 2 else block
        elif _is_utf8(block):  # The library can rank Windows-1252 above valid UTF-8.
            return "utf-8"
        else:
            # Lines of ASCII fit every encoding, and would drown the others.
            lines = [line for line in block.splitlines(keepends=True) if not line.isascii()]
            if 2 * sum(map(_is_utf8, lines)) >= len(lines):
                return "utf-8"
            sample = block if block.startswith((codecs.BOM_LE, codecs.BOM_BE)) else b"".join(lines)
        import charset_normalizer

        # Left to choose among all encodings, the library garbles short Latin-1 files.
        found = charset_normalizer.from_bytes(
            sample, cp_isolation=["utf_8", "utf_16", "cp1252"]
        ).best()
        if binary and not (found and "16" in found.encoding):
            raise InputError(
                f"this is not text, and {self._path.suffix or 'its format'} is not read. "
                "Save the table as CSV, Parquet, Feather, JSON Lines or a workbook.",
                source=self._path,
            )
        if found and found.encoding == "cp1252":
            word = re.search(r"\w{0,15}[^\x00-\x7f]+\w{0,15}", str(found))
            self.word = word and word[0][:30]
        return found.encoding if found else "utf-8"


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeError:
        return False
    return True


def undecodable(what: str, source: object, row: int | None = None) -> InputError:
    """The error for text in use that has a `REPLACEMENT`."""
    return InputError(
        f"{what} has bytes that fit no character: it is damaged, or in another encoding.",
        "Correct it, or name the encoding, as in {}.",
        Option("encoding", "cp1251"),
        source=source,
        row=row,
    )
