"""Vowpal Wabbit's binary model format: a checksummed header, the state of its reductions, then the weights.

The sizes of the state and of a weight record follow only from the flags in the header, so a file with an
unknown flag cannot be read.
"""

import io
import re
import struct
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from leveret.data.hashing import Hasher

type Version = tuple[int, ...]

# The oldest version with the layout of version 9, so that the most releases can read the file.
EXPORT_VERSION: Version = (8, 11, 0)
NGRAM_FLAGS = ("ngram", "skips")  # have header fields of their own
EXPLORERS_WITH_COUNTER = {"first", "squarecb"}  # store a number of decisions
_MIN_VERSION: Version = (8, 0, 3)
_NGRAM_ENTRY_BYTES = 3
_CHECKSUM_BYTES = 4


class StoredFlag(NamedTuple):
    name: str
    value: str | None  # None for a switch


class ModelHeader(NamedTuple):
    version: Version
    bits: int
    label_range: tuple[float, float]
    flags: list[StoredFlag]


class TrainingState(NamedTuple):
    """What resuming needs besides the weights. Penalties are applied lazily, as a threshold and a scale."""

    initial_t: float
    norm_sum: float
    weighted_example_count: float
    importance_sum: float
    l1_threshold: float = 0.0
    l2_scale: float = 1.0


class _Checksum:
    """MurmurHash3 of each field in turn, seeded with the previous hash."""

    def __init__(self) -> None:
        self.value = 0
        self._hasher = Hasher(hash_numbers=True)

    def update(self, field: bytes) -> None:
        if field:
            self.value = self._hasher.hash_name(field, self.value)


class ModelReader:
    """Reads the sections of a file in order. Invalid content raises ValueError."""

    def __init__(self, content: bytes) -> None:
        self._content, self._stream = content, io.BytesIO(content)
        self._checksum = _Checksum()
        self.version: Version = ()

    def read_header(self) -> ModelHeader:
        self.version = tuple(map(int, self._read_string().split(".")))
        if not _MIN_VERSION <= self.version < (10,):
            raise ValueError(
                f"it is from version {_format_version(self.version)}; "
                f"Leveret reads {_format_version(_MIN_VERSION)} to 9"
            )
        self._checksum = _Checksum()
        self._read_string()  # the user's model id
        _, min_label, max_label, bits, topic_count = (self._read_value(code) for code in "cffII")
        flags = [StoredFlag("lda", str(topic_count))] if topic_count else []
        for name in NGRAM_FLAGS:
            entry_count = self._read_value("I")
            flags += [
                StoredFlag(name, _decode_text(self._read_field(_NGRAM_ENTRY_BYTES)))
                for _ in range(entry_count)
            ]
        flags += parse_stored_flags(self._read_string())
        expected_checksum = self._checksum.value
        if (self._read_value("I"), self._read_value("I")) != (_CHECKSUM_BYTES, expected_checksum):
            raise ValueError("its header does not match its checksum")
        return ModelHeader(self.version, bits, (min_label, max_label), flags)

    def read_counter(self) -> int:
        """Read one counter of a reduction's state."""
        return int(self._read_value("Q"))

    def read_training_state(self) -> TrainingState | None:
        """Return None for a model that was saved with --predict_only_model."""
        if not self._read_value("?"):
            return None
        layout = struct.Struct("<fdd 52x 16x d 16x" + ("dd" if self.version >= (9,) else ""))
        initial_t, norm_sum, t, *others = layout.unpack(self._read_field(layout.size))
        return TrainingState(initial_t, norm_sum, t - initial_t, *others)

    def read_weights(self, bits: int, state_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and, for each, `state_count` values: the weight, then the optimizer's state."""
        dtype, offset = _create_record_dtype(bits, state_count), self._stream.tell()
        if (len(self._content) - offset) % dtype.itemsize:
            raise ValueError("it is truncated")
        records = np.frombuffer(self._content, dtype, offset=offset)
        if int(records["index"].max(initial=0)) >> bits or not np.isfinite(records["values"]).all():
            raise ValueError("its weights are corrupt")
        return records["index"], records["values"]

    def _read_value(self, struct_code: str) -> Any:
        return struct.unpack(f"<{struct_code}", self._read_field(struct.calcsize(struct_code)))[0]

    def _read_string(self) -> str:
        return _decode_text(self._read_field(self._read_value("I")))

    def _read_field(self, size: int) -> bytes:
        field = self._stream.read(min(size, len(self._content)))
        if len(field) < size:
            raise ValueError("it is truncated")
        self._checksum.update(field)
        return field


def write_binary_model(
    stream: BinaryIO,
    header: ModelHeader,
    reduction_counters: Sequence[int],
    weight_chunks: Iterable[tuple[np.ndarray, np.ndarray]],
) -> None:
    """Write a model without training state. Each chunk is a pair of indices and weights."""
    fields = [*_pack_string(""), b"m", *(struct.pack("<f", label) for label in header.label_range)]
    fields += [struct.pack("<I", header.bits), struct.pack("<I", 0)]
    for name in NGRAM_FLAGS:
        entries = [
            _encode_text(str(flag.value)).ljust(_NGRAM_ENTRY_BYTES, b"\0")
            for flag in header.flags
            if flag.name == name
        ]
        if any(len(entry) > _NGRAM_ENTRY_BYTES for entry in entries):
            raise ValueError(f"a value of `{name}` exceeds the header's limit of {_NGRAM_ENTRY_BYTES} bytes")
        fields += [struct.pack("<I", len(entries)), *entries]
    fields += _pack_string(format_stored_flags(header.flags))
    checksum = _Checksum()
    for field in fields:
        checksum.update(field)
    stream.writelines([*_pack_string(_format_version(header.version)), *fields])
    stream.write(struct.pack("<II", _CHECKSUM_BYTES, checksum.value))
    stream.write(struct.pack(f"<{len(reduction_counters)}Q", *reduction_counters) + b"\0")
    for indices, weights in weight_chunks:
        records = np.empty(len(indices), _create_record_dtype(header.bits, 1))
        records["index"], records["values"][:, 0] = indices, weights
        stream.write(records.view(np.uint8).data)


def format_stored_flags(flags: Iterable[StoredFlag]) -> str:
    """Return the options string of a header, in which every flag follows a space."""
    return "".join(
        f" --{name}" if value is None else f" --{name} {value}"
        for name, value in flags
        if name not in NGRAM_FLAGS
    )


def parse_stored_flags(options: str) -> list[StoredFlag]:
    """Values are not quoted, and may be or contain a space."""
    matches = (re.fullmatch(r"([^ =]+)(?:[ =](.+))? *", text, re.DOTALL) for text in options.split(" --")[1:])
    return [StoredFlag(match[1], match[2]) for match in matches if match]


def _create_record_dtype(bits: int, state_count: int) -> np.dtype:
    return np.dtype([("index", "<u4" if bits < 31 else "<u8"), ("values", "<f4", (state_count,))])


def _pack_string(text: str) -> list[bytes]:
    """Return the length and the content, which the checksum treats as two fields."""
    encoded = _encode_text(text) + b"\0"
    return [struct.pack("<I", len(encoded)), encoded]


def _decode_text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _format_version(version: Version) -> str:
    return ".".join(map(str, version))
