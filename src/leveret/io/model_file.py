"""The container format for every kind of model; docs/model-files.md specifies the layout.

It contains only JSON and numeric arrays, so loading it executes no code. Arrays are written one at a time, so
a large weight table can be saved in chunks without a second copy in memory.
"""

import contextlib
import io
import json
import math
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from leveret.errors import ModelError
from leveret.io.atomic import PathLike, atomic_write

MAGIC = b"\x89LEVERET"
FORMAT_VERSION = 1
VW_KIND = "vowpal-wabbit"
_VW_SIGNATURE = re.compile(rb"[\x04-\x10]\0\0\0\d+\.\d")  # a length-prefixed version string
_RECORD_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 8
_CHECKSUM_BYTES = 8

type NamedArrays = Iterable[tuple[str, np.ndarray]]


class StoredModel(NamedTuple):
    """The contents of a model file. The arrays are read-only views of the file's bytes."""

    source: str
    kind: str
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    content: bytes = b""  # the whole file, if `kind` is `VW_KIND`

    def translate_errors(self) -> contextlib.AbstractContextManager[None]:
        """Within this block, an exception caused by invalid content becomes a `ModelError`."""
        return _translate_model_errors(self.source)


def write_model(path: PathLike, kind: str, header: Mapping[str, Any], arrays: NamedArrays) -> None:
    with atomic_write(path) as stream:
        dump_model(stream, kind, header, arrays)


def read_model(path: PathLike) -> StoredModel:
    with Path(path).open("rb") as stream:
        # Checking the signature first avoids reading a large data file that was passed by mistake.
        signature = stream.peek(len(MAGIC))
        if _VW_SIGNATURE.match(signature):
            return StoredModel(str(path), VW_KIND, {}, {}, stream.read())
        return parse_model(stream.read() if signature.startswith(MAGIC[:1]) else b"", str(path))


def is_model_of_kind(path: PathLike, kind: str) -> bool:
    """Return whether `path` is a regular file with a model of this `kind`, judging by its first bytes."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as stream:
        return f'"kind": "{kind}", "header"'.encode() in stream.read(128)


def serialize_model(kind: str, header: Mapping[str, Any], arrays: NamedArrays) -> bytes:
    stream = io.BytesIO()
    dump_model(stream, kind, header, arrays)
    return stream.getvalue()


def dump_model(stream: IO[bytes], kind: str, header: Mapping[str, Any], arrays: NamedArrays) -> None:
    checksum = xxh3_64()

    def write_record(content: bytes | memoryview) -> None:
        padding = bytes(-len(content) % _ALIGNMENT)
        for part in (_RECORD_LENGTH.pack(len(content)), content, padding):
            checksum.update(part)
            stream.write(part)

    stream.write(MAGIC)
    # `is_model_of_kind` depends on the order of these keys.
    write_record(json.dumps({"format": FORMAT_VERSION, "kind": kind, "header": dict(header)}).encode())
    for name, array in arrays:
        write_record(json.dumps([name, array.dtype.str, array.shape]).encode())
        write_record(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    stream.write(checksum.digest())


def parse_model(content: bytes, source: str) -> StoredModel:
    if not content.startswith(MAGIC):
        raise ModelError(f"{source}: is not a Leveret model; pass a file that Leveret saved")
    body = memoryview(content)[len(MAGIC) : -_CHECKSUM_BYTES]
    if xxh3_64_digest(body) != content[-_CHECKSUM_BYTES:]:
        raise ModelError(
            f"{source}: the model is damaged or truncated (checksum mismatch); restore a backup or retrain"
        )
    with _translate_model_errors(source):
        envelope_record, *array_records = _iter_records(body)
        envelope = json.loads(bytes(envelope_record))
        if envelope["format"] > FORMAT_VERSION:
            raise ModelError(
                f"{source}: has format version {envelope['format']}, but the latest supported version is "
                f"{FORMAT_VERSION}; upgrade Leveret to load it"
            )
        arrays = dict(map(_parse_array, array_records[0::2], array_records[1::2], strict=True))
        return StoredModel(source, str(envelope["kind"]), envelope["header"], arrays)


def _iter_records(body: memoryview) -> Iterator[memoryview]:
    while body:
        (length,) = _RECORD_LENGTH.unpack_from(body)
        end = _RECORD_LENGTH.size + length
        yield body[_RECORD_LENGTH.size : end]
        body = body[end + -length % _ALIGNMENT :]


def _parse_array(metadata: memoryview, content: memoryview) -> tuple[str, np.ndarray]:
    name, dtype, shape = json.loads(bytes(metadata))
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"array {name!r} has the non-numeric dtype {dtype!r}")
    return name, np.frombuffer(content, dtype, math.prod(shape)).reshape(shape)


@contextlib.contextmanager
def _translate_model_errors(source: str) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error) as error:
        raise ModelError(f"{source}: the model's content is not valid ({error})") from error
