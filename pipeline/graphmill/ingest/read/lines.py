"""A text file as Arrow arrays of its physical lines, whole or by byte range."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, repeat, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.content import open_content, undecodable
from graphmill.ingest.read.table import Span

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 16
MAX_LINE_BYTES = 16 << 20


@dataclass(frozen=True)
class TextFile:
    url: str
    compression: str | None
    encoding: str
    newline: bytes

    @classmethod
    def starting(cls, url: str, compression: str | None, encoding: str, start: bytes) -> "TextFile":
        """Recognise the bare carriage returns that Excel for Mac ends its lines with."""
        text = start.decode(encoding, "ignore")
        bare_returns = len(re.findall(r"\r(?![\r\n])", text))
        return cls(url, compression, encoding, b"\r" if bare_returns > text.count("\n") else b"\n")

    def facts(self) -> dict[str, object]:
        return {"compression": self.compression, "encoding": self.encoding}

    def head(self, num_lines: int) -> list[str]:
        """Return about the first `num_lines` lines, or fewer where they are very long."""
        lines: list[str] = []
        size = 0
        with closing(self._blocks(Span(), 0, HEAD_BYTES)) as blocks:
            for block in blocks:
                lines += _strip_line_ends(block.slice(0, num_lines - len(lines))).to_pylist()
                size += block.nbytes
                if len(lines) == num_lines or size > max(BLOCK_BYTES, 256 * num_lines):
                    break
        return lines

    def lines(self, span: Span, lines_before: int, skip: int = 0) -> Iterator[tuple[int, pa.Array]]:
        """Yield the lines that start within the span, in blocks, each with the number of its first line."""
        number = lines_before + 1
        skip = 0 if span.start else skip
        for block in self._blocks(span, lines_before, BLOCK_BYTES):
            if skip < len(block):
                yield number + skip, _strip_line_ends(block.slice(skip))
            number += len(block)
            skip = max(0, skip - len(block))

    def count(self, span: Span) -> int:
        chunks = self._whole_lines(span, BLOCK_BYTES)
        return sum(chunk.count(self.newline) + (chunk[-1:] != self.newline) for chunk in chunks)

    def spans(self, size: int, split_bytes: int, skip: int) -> list[Span]:
        """Cut the file into byte ranges. The first holds all `skip` top lines, so the others skip none."""
        if self.compression or self.encoding != "utf-8" or size <= split_bytes:
            return [Span()]
        top = 0
        with closing(self._blocks(Span(), 0, HEAD_BYTES)) as blocks:
            for block in blocks:
                top += pc.sum(pc.binary_length(block.slice(0, skip))).as_py() or 0
                skip -= len(block)
                if skip <= 0:
                    break
        starts = [0, *range(top + split_bytes, size, split_bytes)]
        return [Span(start, stop) for start, stop in zip(starts, [*starts[1:], None], strict=True)]

    def _blocks(self, span: Span, lines_before: int, block_bytes: int) -> Generator[pa.Array, None, None]:
        blank = 0
        for chunk in self._whole_lines(span, block_bytes):
            blank = blank + len(chunk) if chunk.isspace() else 0
            if blank > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.url} line {lines_before}: the blank lines here pass the limit of "
                    f"{MAX_LINE_BYTES >> 20} MiB in a row.\nRemove them, or export the file again."
                )
            block = self._cut(chunk, lines_before)
            lines_before += len(block)
            yield block

    def _cut(self, chunk: bytes, lines_before: int) -> pa.Array:
        """View the chunk as an array of lines, without copying it."""
        if not chunk.isascii():
            try:
                chunk.decode()
            except UnicodeDecodeError as error:
                line = lines_before + chunk.count(self.newline, 0, error.start) + 1
                raise undecodable(self.url, line, error, "UTF-8") from error
        if (zero := chunk.find(0)) >= 0:
            raise InputError(
                f"{self.url} line {lines_before + chunk.count(self.newline, 0, zero) + 1}: holds a zero "
                "byte, which text does not.\nThe file is binary or damaged, or it needs another encoding."
            )
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8)[:-1] == self.newline[0]) + 1
        offsets = np.concatenate([[0], ends, [len(chunk)]]).astype(np.int32)
        return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(chunk))

    def _whole_lines(self, span: Span, block_bytes: int) -> Iterator[bytes]:
        """Yield chunks of UTF-8 that end where a line does."""
        # Start one byte early, to see whether a line starts exactly at the span's start.
        position = max(span.start - 1, 0)
        in_earlier_line = span.start > 0
        rest = b""
        for data in self._utf8(position, block_bytes):
            data = rest + data
            first_end = data.find(self.newline) + 1
            if (first_end or len(data)) > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.url}: the line at byte {position:,} is longer than the limit of "
                    f"{MAX_LINE_BYTES >> 20} MiB.\nInput needs one row a line."
                )
            if in_earlier_line and first_end:
                data, position, in_earlier_line = data[first_end:], position + first_end, False
            if span.stop is not None:
                if position >= span.stop:
                    return
                if last_end := data.find(self.newline, span.stop - position - 1) + 1:
                    yield data[:last_end]
                    return
            end = data.rfind(self.newline) + 1
            if end:
                yield data[:end]
            rest, position = data[end:], position + end
        if rest and not in_earlier_line:
            yield rest

    def _utf8(self, position: int, block_bytes: int) -> Iterator[bytes]:
        # Planning looks at the first block only, so a small one keeps the driver quick.
        sizes = chain([min(HEAD_BYTES, block_bytes)], repeat(block_bytes))
        with open_content(self.url, self.compression) as file:
            if position:
                file.seek(position)
            blocks = takewhile(bool, map(file.read, sizes))
            try:
                is_utf8 = self.encoding == "utf-8"
                yield from blocks if is_utf8 else map(str.encode, codecs.iterdecode(blocks, self.encoding))
            except UnicodeDecodeError as error:
                raise undecodable(self.url, self._undecodable_line(), error, self.encoding) from error

    def _undecodable_line(self) -> int:
        """Find where transcoding failed, which the decoder does not say in lines."""
        line = 1
        with open_content(self.url, self.compression) as file:
            blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
            for text in codecs.iterdecode(blocks, self.encoding, "replace"):
                good, bad, _ = text.partition("\ufffd")
                line += good.count(self.newline.decode())
                if bad:
                    break
        return line


def _strip_line_ends(lines: pa.Array) -> pa.Array:
    """Drop line ends, and the byte-order marks that `cat` leaves in mid-file as well as on top."""
    bare = pc.ascii_rtrim(lines, "\r\n")
    marked = codecs.BOM_UTF8 in lines.buffers()[2].to_pybytes()
    return pc.utf8_ltrim(bare, "\ufeff") if marked else bare
