# cython: infer_types=True
"""Vowpal Wabbit's hashing of names. A feature's hash is seeded with the hash of its namespace."""

import cython
from cython.cimports.leveret.data.murmur import murmur_hash
from cython.cimports.leveret.data.records import DEFAULT_GROUP, Text
from cython.cimports.libc.stdint import uint32_t

PADDING = b"\0\0\0\0"


@cython.cclass
class Hasher:
    """Hashes feature and namespace names. The C methods may read four bytes past the end of a name."""

    def __init__(self, seed: int = 0, hash_numbers: bool = False, group_by_first_byte: bool = False) -> None:
        self.seed: int = seed
        self.hash_numbers = hash_numbers
        self.group_by_first_byte = group_by_first_byte

    def hash(self, name: Text, length: uint32_t, seed: uint32_t) -> uint32_t:
        """An all-digit name hashes to its numeric value plus `seed`, unless `hash_numbers` is set."""
        if self.hash_numbers or (length and cython.cast(uint32_t, name[0] - ord("0")) > 9):
            return murmur_hash(name, length, seed)
        number: uint32_t = 0
        digit: uint32_t
        for position in range(length):
            digit = name[position] - ord("0")
            if digit > 9:
                return murmur_hash(name, length, seed)
            number = 10 * number + digit
        return number + seed

    def compute_seed(self, name: Text, length: uint32_t) -> uint32_t:
        if length == 0:
            return murmur_hash(name, 0, self.seed)
        return self.hash(name, length, self.seed)

    def compute_group(self, name: Text, length: uint32_t) -> uint32_t:
        """Return the identifier that crosses and n-grams use: the name's first byte, or its hash."""
        if length == 0:
            return DEFAULT_GROUP
        return name[0] if self.group_by_first_byte else murmur_hash(name, length, 0)

    def hash_name(self, name: bytes, seed: uint32_t) -> int:
        padded = name + PADDING
        return self.hash(padded, len(name), seed)

    def get_namespace_seed(self, namespace: bytes) -> int:
        padded = namespace + PADDING
        return self.compute_seed(padded, len(namespace))

    def get_namespace_group(self, namespace: bytes) -> int:
        padded = namespace + PADDING
        return self.compute_group(padded, len(namespace))
