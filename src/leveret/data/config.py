"""Options for reading input (`ReaderConfig`) and for parsing it into features (`ParserConfig`)."""

import re
from dataclasses import dataclass
from typing import Literal, TypedDict

from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option

MAX_LINE_BYTES = 64 * 2**20  # also the limit for all lines of one example together
MAX_AFFIX_LENGTH = 7

InputFormat = Literal["auto", "vw", "svmlight", "csv", "tsv", "parquet", "jsonl", "vw-json", "dsjson"]
LabelKind = Literal[
    "number",  # label [importance [initial]]
    "class",  # the same, but the label may be any word
    "classes",  # class,class,...
    "costs",  # class[:cost] ..., or `shared`
    "actions",  # action[:cost:probability] ..., or `shared`
    "ignored",  # the text before the features is not parsed
]


@dataclass(frozen=True)
class ReaderConfig(ValidatedConfig):
    """Options for reading input."""

    format: InputFormat = option(
        "auto", "Input format; auto detects it from the file name and content.", topic="input"
    )
    skip_bad_rows: bool = option(False, "Skip and count invalid rows instead of stopping.", topic="input")
    cache: str | None = option(
        None, "Cache the parsed data in this file, so that later runs skip parsing.", topic="input"
    )
    refresh_cache: bool = option(False, "Rewrite the cache even if it is up to date.", topic=None)
    compress_cache: bool = option(False, "Compress the cache with Zstandard.", topic="input")
    threads: int | None = option(
        None, "Number of threads; the result does not depend on it.", topic="input", minimum=1, maximum=1024
    )


class ReaderOptions(TypedDict, total=False):
    """The options of `ReaderConfig` as keyword arguments, for `Unpack`."""

    format: InputFormat
    skip_bad_rows: bool
    cache: str | None
    refresh_cache: bool
    compress_cache: bool
    threads: int | None


@dataclass(frozen=True)
class ParserConfig:
    """The same bytes parsed with the same `ParserConfig` give the same batches."""

    labels: LabelKind = "number"
    multiline: bool = False  # a blank line ends an example
    hash_seed: int = 0
    hash_numbers: bool = False  # hash numeric feature names instead of using them as indices
    group_by_first_byte: bool = False  # identify a namespace by its first byte, as VW does
    affixes: tuple[str, ...] = ()  # such as "+2word" or "-3word"; see `parse_affix`
    spellings: tuple[str, ...] = ()  # namespaces that get word-shape features
    keep_names: bool = False
    join_strings: bool = False  # in DSJSON, hash a key and its string value as one name


def encode_namespace(name: str) -> bytes:
    """Convert a namespace name from the settings to the parser's form. "" is the default namespace."""
    return unescape(name.strip())


def split_at_commas(names: tuple[str, ...]) -> tuple[str, ...]:
    """A comma followed by a space is part of a name, as in "Price, net"."""
    return tuple(part for name in names for part in re.split(r",(?=\S)", name))


def unescape(text: str) -> bytes:
    r"""Encode `text`, replacing each \xNN escape with that byte."""
    encoded = text.encode(errors="surrogateescape")
    return re.sub(rb"\\x([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)]), encoded)


def parse_affix(affix: str) -> tuple[bool, int, bytes]:
    """Return (is_prefix, length, namespace)."""
    match = re.fullmatch(rf"([+-]?)([1-{MAX_AFFIX_LENGTH}])(.*)", affix)
    if not match:
        raise SettingsError(
            f"invalid `affix={affix!r}`: expected + for a prefix or - for a suffix, a length of 1 to "
            f"{MAX_AFFIX_LENGTH} and a namespace, as in -3word"
        )
    return match[1] != "-", int(match[2]), encode_namespace(match[3])
