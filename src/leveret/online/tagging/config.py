"""The options that only a tagger has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from leveret.options import ValidatedConfig, option


@dataclass(frozen=True, kw_only=True)
class TaggerConfig(ValidatedConfig):
    passes: int | None = option(
        None, "Number of passes over the data: by default 4, or up to 10 for a small dataset.", minimum=1
    )
    tag_column: int | None = option(None, "Column of the tags, from 1; by default the last.", minimum=2)
    words_only: bool = option(False, "Ignore the feature columns between the word and the tag.")

    def to_header(self) -> dict[str, Any]:
        return {"passes": self.passes, "tag_column": self.tag_column, "words_only": self.words_only}

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        return cls(
            passes=header.get("passes"),
            tag_column=header.get("tag_column"),
            words_only=header.get("words_only", False),
        )
