import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leveret.data.tokenizer import Tokenizer

deterministic_settings = settings(max_examples=300, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ""),
        ("Don’t 'quote' R2-D2's snake_case.", "don't quote r2 d2's snake case"),
        ("\ufeffCAFÉ cafe\u0301 co\xadop a\xa0b", "café café coop a b"),
        ("Привет, МИР! İzmir", "привет мир izmir"),
        ("ﬁsh ＡＢＣ１ 😀x❤️", "fish abc1 x"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("東京タワーがabc", "東 京 タワー が abc"),
    ],
)
def test_text_is_split_and_normalized(text, words):
    assert Tokenizer()(text) == words.split()


@deterministic_settings
@given(st.text("abZ09' -\nЖж"))
def test_tokenizer_matches_regular_expression(text):
    assert Tokenizer()(text) == re.findall(r"\w+(?:'\w+)*", text.lower())


@deterministic_settings
@given(st.text("aÉñệ 한국がガか"))
def test_composed_and_decomposed_text_agree(text):
    tokenizer = Tokenizer()
    assert tokenizer(unicodedata.normalize("NFD", text)) == tokenizer(text)


@deterministic_settings
@given(st.lists(st.binary(max_size=3) | st.text(max_size=3).map(str.encode)).map(b"".join))
def test_arbitrary_bytes_give_valid_words_and_first_invalid_offset(content):
    tokenizer = Tokenizer()
    assert all(tokenizer(content))
    try:
        content.decode()
    except UnicodeDecodeError as error:
        assert tokenizer.invalid_offset == error.start
    else:
        assert tokenizer.invalid_offset == -1
