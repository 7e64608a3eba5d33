"""Splits UTF-8 text into lower-case words.

A word is a run of letters, digits and combining marks, in any script; an inner apostrophe is kept. Each Han
ideograph and each hiragana is a separate word, as those scripts have no spaces. Text is NFKC-normalized, so
composed and decomposed accents, ligatures, full-width letters and curly apostrophes give the same word.
"""

import unicodedata

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy

Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])
Index = cython.typedef(cython.Py_ssize_t)

# Character classes. 0 means that the character has not been classified yet.
SEPARATOR = cython.declare(cython.int, 1)
LETTER = cython.declare(cython.int, 2)
MARK = cython.declare(cython.int, 3)  # continues a word, and may compose with what precedes it
STANDALONE = cython.declare(cython.int, 4)
APOSTROPHE = cython.declare(cython.int, 5)
INVISIBLE = cython.declare(cython.int, 6)

# Per code point: six bytes of case-folded UTF-8, then their length, then the character class.
_character_table = cython.declare(uint64_t[0x110000])
# The folded letter or digit, 0 for a separator, or _SLOW_PATH.
_ascii_table = cython.declare(uint8_t[256])
_SLOW_PATH = cython.declare(cython.int, 0xFF)
_MAX_EXPANSION = cython.declare(cython.int, 3)  # folding and composing at most triple the size


@cython.final
@cython.cclass
class Tokenizer:
    """Stores the words of the most recent text, so each thread needs its own instance."""

    def __dealloc__(self) -> None:
        free(self.words)
        free(self.offsets)

    def __call__(self, text: str | bytes) -> list[str]:
        encoded: bytes = text.encode(errors="replace") if isinstance(text, str) else bytes(memoryview(text))
        return [
            self.words[self.offsets[position] : self.offsets[position + 1]].decode("utf-8")
            for position in range(self.split(encoded, len(encoded)))
        ]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def split(self, text: Bytes, length: Index) -> Index:
        self._reserve(length)
        self.invalid_offset = -1
        words: cython.pointer[uint8_t] = self.words
        ends: cython.pointer[Index] = self.offsets + 1
        count: Index = 0
        output_size: Index = 0
        in_word: cython.int = 0
        position: Index = 0
        while position < length:
            folded: uint8_t = _ascii_table[text[position]]
            if folded != _SLOW_PATH:
                # Branch-free: a branch on the end of a word would be mispredicted once per word.
                is_letter: cython.int = folded != 0
                words[output_size] = folded
                ends[count] = output_size
                count += in_word > is_letter
                output_size += is_letter
                in_word = is_letter
                position += 1
                continue
            character: uint64_t = _decode_character(
                text, length, cython.address(position), cython.address(self.invalid_offset)
            )
            character_class: cython.int = character >> 56
            if character_class == INVISIBLE:
                continue
            if character_class == APOSTROPHE and in_word and _is_followed_by_letter(text, length, position):
                character_class = LETTER
            if character_class == MARK and not in_word:
                # A voicing mark still combines with the preceding kana.
                if (
                    count == 0
                    or (character & 0xFFFF) != 0x82E3
                    or words[output_size - 3 * (output_size >= 3)] != 0xE3
                ):
                    continue
                count -= 1
            elif character_class != LETTER and character_class != MARK:
                ends[count] = output_size
                count += in_word
                in_word = 0
                if character_class != STANDALONE:
                    continue
            memcpy(words + output_size, cython.address(character), 8)
            output_size += (character >> 48) & 0xFF
            if character_class == MARK:
                with cython.gil:
                    output_size = self._compose(max(self.offsets[count], output_size - 64), output_size)
            in_word = character_class == LETTER or (character_class == MARK and in_word)
            ends[count] = output_size
            count += not in_word
        ends[count] = output_size
        return count + in_word

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _reserve(self, length: Index) -> cython.int:
        if length < self.capacity:
            return 0
        free(self.words)
        free(self.offsets)
        capacity: Index = length + length // 4 + 256
        self.words = cython.cast(cython.pointer[uint8_t], malloc(_MAX_EXPANSION * capacity + 8))
        self.offsets = cython.cast(cython.pointer[Index], malloc((capacity // 2 + 3) * cython.sizeof(Index)))
        self.capacity = capacity if self.words and self.offsets else 0
        if self.capacity == 0:
            with cython.gil:
                raise MemoryError(f"cannot split a text of {length:,} bytes")
        self.offsets[0] = 0
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _compose(self, start: Index, end: Index) -> Index:
        """Normalize `words[start:end]` to NFC, unless that lengthens it, and return the new end."""
        tail = self.words[start:end].decode("utf-8", "surrogateescape")
        composed: bytes = unicodedata.normalize("NFC", tail).encode("utf-8", "surrogateescape")
        if len(composed) > end - start:
            return end
        memcpy(self.words + start, cython.cast(cython.p_char, composed), len(composed))
        return start + len(composed)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _is_followed_by_letter(text: Bytes, length: Index, position: Index) -> cython.int:
    ignored: Index = 0
    if position == length:
        return False
    character_class: cython.int = (
        _decode_character(text, length, cython.address(position), cython.address(ignored)) >> 56
    )
    return character_class == LETTER


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(0, check=False)
def _decode_character(
    text: Bytes, length: Index, position: cython.pointer[Index], invalid_offset: cython.pointer[Index]
) -> uint64_t:
    """Advance `position` by one character and return its entry in `_character_table`."""
    start: Index = position[0]
    code: uint32_t = text[start]
    size: Index = 1 + (code >= 0xC2) + (code >= 0xE0) + (code >= 0xF0)
    is_valid: cython.bint = code < 0x80 or (0xC2 <= code <= 0xF4 and start + size <= length)
    step: Index
    if is_valid and size > 1:
        code &= 0x7F >> size
        for step in range(1, size):
            is_valid = is_valid and text[start + step] & 0xC0 == 0x80
            code = code << 6 | (text[start + step] & 0x3F)
        minimal_size: Index = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        is_valid = is_valid and size == minimal_size and code < 0x110000 and not 0xD800 <= code < 0xE000
    if not is_valid:
        code, size = 32, 1
        if invalid_offset[0] < 0:
            invalid_offset[0] = start
    position[0] += size
    if _character_table[code] == 0:
        with cython.gil:
            _character_table[code] = _build_table_entry(chr(code))
    return _character_table[code]


def _build_table_entry(character: str) -> int:
    character_class, folded = _classify_character(character), unicodedata.normalize("NFKC", character).lower()
    if character_class == APOSTROPHE:
        folded = "'"
    elif character == "İ":  # its lower case would keep the dot as a mark
        folded = "i"
    elif len(folded.encode()) > 6 or any(
        _classify_character(item) not in (LETTER, MARK, STANDALONE) for item in folded
    ):
        folded = character
    elif character_class == LETTER:
        character_class = _classify_character(folded[0])
    encoded = folded.encode()
    return int.from_bytes(encoded.ljust(6, b"\0") + bytes([len(encoded), character_class]), "little")


def _classify_character(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in "'’ʼ":
        return APOSTROPHE
    if name.startswith("VARIATION SELECTOR") or (category == "Cf" and name != "ZERO WIDTH SPACE"):
        return INVISIBLE
    if category[0] == "M" or name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):
        return MARK
    if category[0] != "L" and category not in ("Nd", "Nl"):
        return SEPARATOR
    return STANDALONE if name.startswith(("CJK ", "HIRAGANA")) else LETTER


def _fill_ascii_table() -> None:
    for byte in range(256):
        character = chr(byte)
        needs_slow_path = byte >= 0x80 or character == "'"
        _ascii_table[byte] = (
            _SLOW_PATH if needs_slow_path else ord(character.lower()) if character.isalnum() else 0
        )


_fill_ascii_table()
