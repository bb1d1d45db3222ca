"""A path or a file object, compressed or not, as a stream of plain bytes."""

import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

# Imported on use, as Python can be built without bz2 and lzma.
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\x00": "lzma"}
_UNREADABLE = {
    (b"\xff\xfe", b"\xfe\xff", b"\x00\x00\xfe\xff"): "is UTF-16 or UTF-32 text. Save it as UTF-8",
    (b"PK\x03\x04",): "is a zip archive. Pass a member, from zipfile.ZipFile(...).open(name)",
    (b"\x28\xb5\x2f\xfd",): "is compressed with zstd. Pass a file object that decompresses it",
}
_SIGNATURE_BYTES = 6


@dataclass(frozen=True)
class ByteSource:
    name: str
    read_into: Callable[[memoryview], int]  # gives 0 only at the end
    size: int = 0  # of the plain text, where that is known


class _Bytes(io.RawIOBase):
    """The bytes of any object with `read`, whose `head` can be seen without seeking."""

    def __init__(self, file: Any) -> None:
        self._file, self._pending = file, b""
        while len(self._pending) < _SIGNATURE_BYTES and (more := self._read(_SIGNATURE_BYTES)):
            self._pending += more
        self.head = self._pending

    def _read(self, size: int) -> bytes:
        piece = self._file.read(size)
        if piece is None:
            raise ValueError("The file has no data ready. Open it in blocking mode.")
        return piece.encode(errors="replace") if isinstance(piece, str) else bytes(piece)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pending and type(self._file) is io.BufferedReader:
            size = self._file.readinto(buffer)  # saves a copy
            if size is not None:
                return size
        pending = self._pending or self._read(len(buffer))
        size = min(len(pending), len(buffer))
        buffer[:size], self._pending = pending[:size], pending[size:]
        return size


def _is_path(path: Any) -> bool:
    return isinstance(path, str | bytes | os.PathLike)


def check_source(path: Any) -> None:
    if not _is_path(path) and not callable(getattr(path, "read", None)):
        raise TypeError(f"path must be a path or an open file; got {type(path).__name__}.")


@contextmanager
def open_source(path: Any) -> Iterator[ByteSource]:
    """A file object is read from where it stands, and left open."""
    with ExitStack() as stack:
        file, size = path, 0
        if _is_path(path):
            file = stack.enter_context(open(path, "rb"))
            size = os.fstat(file.fileno()).st_size
        own_name: Any = getattr(file, "name", None)
        name = repr(os.fsdecode(own_name)) if own_name and _is_path(own_name) else "the file"
        raw = _Bytes(file)
        for signatures, problem in _UNREADABLE.items():
            if raw.head.startswith(signatures):
                raise ValueError(f"Cannot read {name}: it {problem}.")
        for signature, module in _DECOMPRESSORS.items():
            if raw.head.startswith(signature):
                yield _decompressed(
                    name, stack.enter_context(io.BufferedReader(raw)), module, stack
                )
                return
        yield ByteSource(name, raw.readinto, size)


def _decompressed(name: str, file: Any, module: str, stack: ExitStack) -> ByteSource:
    library = import_module(module)
    plain = stack.enter_context(library.open(file))
    damage = (EOFError, OSError, zlib.error, getattr(library, "LZMAError", EOFError))

    def read_into(buffer: memoryview) -> int:
        try:
            return int(plain.readinto(buffer))
        except damage as error:
            if getattr(error, "errno", None):  # the device's fault, not the data's
                raise
            raise ValueError(
                f"Cannot decompress {name}: {error}. It is damaged or cut short; copy it again."
            ) from error

    return ByteSource(name, read_into)
