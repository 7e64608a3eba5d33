"""Serializes batches for the cache, the spill store and transfer to workers. It is not a stable format.

A batch is a checksummed JSON header followed by its arrays. A null header ends a sequence of batches.
"""

import json
import struct
from collections.abc import Iterator
from io import BufferedIOBase
from typing import IO, Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from leveret.data.batch import Batch

HEADER_PREFIX = struct.Struct("<QQ")  # the length and the checksum of a header
_MAX_HEADER_BYTES = 2**28
_METADATA_ATTRIBUTES = ("source", "byte_offset", "first_line", "bytes_read", "skip_bad_rows", "bad_rows")


class BatchDecodeError(Exception):
    """Serialized batches are corrupt, truncated or stale."""


class BatchCodec:
    """The `Codec` of a `SpillStore` of batches."""

    def dump(self, batch: Batch, stream: IO[bytes], /) -> None:
        write_batch(stream, batch)

    def load(self, stream: BufferedIOBase, /) -> Batch:
        return next(read_batches(stream))


def write_batch(stream: IO[bytes], batch: Batch) -> None:
    arrays = batch.get_arrays()
    lengths = {name: len(array) for name, array in arrays.items()}
    has_values = bool((arrays["values"] != 1).any())
    buffers = _get_buffers(arrays, has_values=has_values)
    metadata = [getattr(batch, name) for name in _METADATA_ATTRIBUTES]
    write_header(stream, [lengths, has_values, _compute_checksum(buffers), metadata])
    for buffer in buffers:
        stream.write(buffer)


def end_batches(stream: IO[bytes]) -> None:
    write_header(stream, None)


def read_batches(stream: BufferedIOBase) -> Iterator[Batch]:
    while (header := read_header(stream)) is not None:
        try:
            batch = _read_batch(stream, header)
        except (ValueError, TypeError, OverflowError) as error:
            raise BatchDecodeError from error
        yield batch


def write_header(stream: IO[bytes], header: object) -> None:
    encoded = json.dumps(header).encode()
    stream.write(HEADER_PREFIX.pack(len(encoded), xxh3_64_intdigest(encoded)) + encoded)


def read_header(stream: BufferedIOBase) -> Any:
    length, checksum = HEADER_PREFIX.unpack(
        stream.read(HEADER_PREFIX.size).ljust(HEADER_PREFIX.size, b"\xff")
    )
    encoded = stream.read(length) if length <= _MAX_HEADER_BYTES else b""
    if xxh3_64_intdigest(encoded) != checksum:
        raise BatchDecodeError
    return json.loads(encoded)


def _read_batch(stream: BufferedIOBase, header: list[Any]) -> Batch:
    lengths, has_values, checksum, metadata = header

    def fill_arrays(arrays: dict[str, np.ndarray]) -> None:
        buffers = _get_buffers(arrays, has_values=has_values)
        is_truncated = any(stream.readinto(buffer) != len(buffer) for buffer in buffers)
        if is_truncated or _compute_checksum(buffers) != checksum:
            raise BatchDecodeError
        if not has_values:
            arrays["values"].fill(1)

    batch = Batch.from_lengths(lengths, fill_arrays)
    for name, value in zip(_METADATA_ATTRIBUTES, metadata, strict=True):
        setattr(batch, name, value)
    return batch


def _get_buffers(arrays: dict[str, np.ndarray], *, has_values: bool) -> list[memoryview]:
    """Feature values are omitted if they are all 1, as they are for words and categories."""
    return [array.view(np.uint8).data for name, array in arrays.items() if has_values or name != "values"]


def _compute_checksum(buffers: list[memoryview]) -> int:
    checksum = xxh3_64()
    for buffer in buffers:
        checksum.update(buffer)
    return checksum.intdigest()
