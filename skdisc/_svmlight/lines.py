"""A stream of bytes as blocks of whole lines, and errors that quote a line."""

import re

from skdisc._core.threads import thread_count
from skdisc._svmlight.parser import PADDING
from skdisc._svmlight.source import ByteSource

MAX_LINE_BYTES = 1 << 26

# Small enough to stay in cache between reading, measuring and parsing.
_BYTES_PER_THREAD = 1 << 20
_MAX_BLOCK_BYTES = 1 << 24
_QUOTED_BYTES = 80
_LINE = re.compile(rb"[^\r\n]{0,%d}" % (_QUOTED_BYTES + 1))
_REST_OF_ROW = re.compile(rb"[^\r\n#]*")
_WORD = re.compile(rb"[^\s#]{0,%d}" % (_QUOTED_BYTES + 1))


class Lines:
    """After `advance`, `text[:size]` is a block that ends with a line break."""

    def __init__(self, source: ByteSource) -> None:
        self.source = source
        room = min(_BYTES_PER_THREAD * thread_count(None), _MAX_BLOCK_BYTES)
        self.text = bytearray(room + PADDING)
        self.size = 0
        self.bytes_seen = 0  # up to the end of this block
        self.lines_before = 0  # kept up by the parser, which counts them anyway
        self._filled = 0
        self._ended = False

    def advance(self) -> bool:
        """Move to the next block, if there is one."""
        rest = self.text[self.size : self._filled]
        self._filled = len(rest)
        self.text[: self._filled] = rest
        self._fill()
        while not self._ended and not self._last_break():
            if self._filled >= MAX_LINE_BYTES:
                raise self.error(
                    0,
                    f"it is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                    "Check that this is an svmlight file, with a row on each line.",
                )
            self.text = self.text + bytes(min(self._filled, MAX_LINE_BYTES - self._filled))
            self._fill()
        if self._ended and self._filled and self.text[self._filled - 1] != ord("\n"):
            self.text[self._filled] = ord("\n")
            self._filled += 1
        self.size = self._last_break()
        self.bytes_seen += self.size
        return self.size > 0

    def _fill(self) -> None:
        room = memoryview(self.text)[:-PADDING]
        while not self._ended and self._filled < len(room):
            size = self.source.read_into(room[self._filled :])
            self._filled += size
            self._ended = size == 0

    def _last_break(self) -> int:
        """The end of the last whole line. A final CR may be half of a CRLF, so it waits."""
        end = self.text.rfind(b"\n", 0, self._filled) + 1
        return max(end, self.text.rfind(b"\r", end, max(self._filled - 1, 0)) + 1)

    def word_at(self, offset: int) -> str:
        return self._quote(_WORD, offset)

    def row_matches(self, pattern: re.Pattern[bytes], offset: int) -> bool:
        """Whether the line has a match from this byte up to any comment."""
        rest = _REST_OF_ROW.match(self.text, offset)
        return bool(rest and pattern.search(rest.group()))

    def error(self, offset: int, problem: str) -> ValueError:
        """An error about the line that holds this byte of the block."""
        before = self.text[:offset]
        breaks = before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")
        start = max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
        return ValueError(
            f"Cannot read line {self.lines_before + breaks + 1} of {self.source.name}: {problem} "
            f"The line is {self._quote(_LINE, start)}."
        )

    def _quote(self, pattern: re.Pattern[bytes], offset: int) -> str:
        match = pattern.match(self.text, offset)
        found = match.group() if match else b""
        quoted = repr(found[:_QUOTED_BYTES].decode(errors="replace"))
        return quoted + "..." * (len(found) > _QUOTED_BYTES)
