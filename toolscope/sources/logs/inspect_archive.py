"""Opens an Inspect `.eval` file, which is a zip of JSON documents, one sample at a time."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import zstandard

from toolscope.sources.files import MAX_VALUE_BYTES, UNKNOWN_FORMAT, UnreadableFile, parse_value
from toolscope.sources.source import Source

MAGIC = b"PK\x03\x04"

_ZSTD = 93  # a method that `zipfile` reads only from Python 3.14
# An entry's own header, of which only the lengths of the name and of the extra field are wanted.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    struct.error,
    EOFError,
    RuntimeError,
    ValueError,
)


def unpack(source: Source) -> Iterator[dict[str, Any]]:
    try:
        with source.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            # Of two entries with one name, the later stands.
            entries = {entry.filename: entry for entry in archive.infolist()}
            # A log that is still running has only its journal.
            if (header := entries.get("header.json") or entries.get("_journal/start.json")) is None:
                raise UnreadableFile(
                    f"{UNKNOWN_FORMAT}: it is a zip, but not an Inspect log. Unpack it first"
                )
            samples = [
                entry for name, entry in entries.items() if name.startswith("samples/") and not entry.is_dir()
            ]
            yield {**_document(archive, file, header), "samples": _samples(archive, file, samples, source)}
    except (*_DAMAGED, OSError) as error:
        raise UnreadableFile(f"the zip is damaged or unfinished ({error})") from None


def _samples(
    archive: zipfile.ZipFile, file: IO[bytes], entries: list[zipfile.ZipInfo], source: Source
) -> Iterator[Any]:
    for entry in entries:
        try:
            yield _document(archive, file, entry)
        except _DAMAGED as error:
            source.skipped.append(f"{entry.filename}: {error}")


def _document(archive: zipfile.ZipFile, file: IO[bytes], entry: zipfile.ZipInfo) -> Any:
    if entry.file_size > MAX_VALUE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_VALUE_BYTES // 2**20} MB")
    if entry.compress_type != _ZSTD:
        return parse_value(archive.read(entry))
    file.seek(entry.header_offset)
    file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
    frames = zstandard.ZstdDecompressor().stream_reader(
        file.read(entry.compress_size), read_across_frames=True
    )
    return parse_value(frames.read(entry.file_size))
