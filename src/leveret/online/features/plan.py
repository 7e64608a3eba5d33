"""Resolves a `FeatureConfig` into options per namespace group, and expands wildcards in crosses.

A group is the set of namespaces with one key: a single namespace or, as in Vowpal Wabbit, all that share their
first byte. Groups are resolved on demand, since they are not known until the data is read.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leveret.data.batch import Batch
from leveret.data.config import encode_namespace
from leveret.data.hashing import Hasher
from leveret.errors import DataError, SettingsError
from leveret.online.config import WILDCARD, FeatureConfig

MAX_NGRAM = 16
MAX_NGRAM_PATTERNS = 1000
MAX_CROSSES = 1_000_000
_NO_LIMIT = 2**31

type Cross = tuple[int, ...]  # of groups
type Template = tuple[int | None, ...]  # None is a wildcard
type Pattern = tuple[int, ...]  # the offsets of an n-gram's later features from its first


class NamespaceOptions(NamedTuple):
    is_ignored: bool
    is_linear: bool  # its features have weights of their own, besides being parts of crosses
    patterns: tuple[Pattern, ...]
    max_features: int


class FeaturePlan:
    def __init__(self, config: FeatureConfig) -> None:
        self.config = config
        self._hasher = Hasher(group_by_first_byte=config.group_by_first_byte)
        self._ignored = self._get_groups(config.ignore)
        self._kept = self._get_groups(config.keep)
        self._crossed_only = self._get_groups(config.ignore_linear)
        self._ngram_lengths = self._parse_group_values("ngram", config.ngram)
        self._skips = self._parse_group_values("skips", config.skips)
        self._feature_limits = self._parse_group_values("feature_limit", config.feature_limit)
        self._merges = self._parse_merges(config.merge)
        self._crosses = config.crosses
        self.templates = [
            tuple(None if name.strip() == WILDCARD else self.get_group(name) for name in cross.split(","))
            for cross, _ in self._crosses
        ]
        self.has_wildcards = any(None in template for template in self.templates)
        self.is_identity = not (
            self.templates
            or config.ngram
            or self._ignored
            or self._kept
            or self._crossed_only
            or self._feature_limits
        )
        if self._merges and (config.affix or config.spelling):
            raise SettingsError("`merge` is not supported with `affix` or `spelling`; omit one of them")
        for group in (*self._ngram_lengths, *self._skips):
            self.get_namespace_options(group)

    def get_group(self, namespace: str) -> int:
        return self._hasher.get_namespace_group(encode_namespace(namespace))

    def list_crossed_groups(self) -> list[int]:
        """Return the groups that crosses name, in order of first occurrence."""
        return list(
            dict.fromkeys(group for template in self.templates for group in template if group is not None)
        )

    def get_namespace_options(self, group: int | None) -> NamespaceOptions:
        is_ignored = group in self._ignored or (bool(self._kept) and group not in self._kept)
        length = self._ngram_lengths.get(group, self._ngram_lengths.get(None, 1))
        skips = self._skips.get(group, self._skips.get(None, 0))
        limit = min(self._feature_limits.get(group, self._feature_limits.get(None, _NO_LIMIT)), _NO_LIMIT)
        return NamespaceOptions(
            is_ignored, group not in self._crossed_only, build_ngram_patterns(length, skips), limit
        )

    def is_identity_for(self, namespaces: Iterable[str]) -> bool:
        """Return whether expansion leaves the features of `namespaces` unchanged and adds none."""
        default_options = NamespaceOptions(False, True, (), _NO_LIMIT)
        if self.is_identity or self.templates or self._merges:
            return self.is_identity
        return all(self.get_namespace_options(self.get_group(name)) == default_options for name in namespaces)

    def get_merge_target(self, group: int) -> int:
        return self._merges.get(group, self._merges.get(None, group))

    def list_ranked_crosses(self, groups: Iterable[int]) -> list[tuple[Cross, int]]:
        """Return each cross with its rank, substituting `groups` for the wildcards."""
        templates: dict[int, list[Template]] = {}
        for template, (_, rank) in zip(self.templates, self._crosses, strict=True):
            templates.setdefault(rank, []).append(template)
        candidates = sorted(groups)
        return [
            (cross, rank)
            for rank, ranked_templates in templates.items()
            for cross in self._expand_templates(ranked_templates, candidates)
        ]

    def _expand_templates(self, templates: list[Template], groups: list[int]) -> list[Cross]:
        """Crosses, and the groups within each, are in Vowpal Wabbit's order."""
        expanded = itertools.chain.from_iterable(
            self._expand_wildcards(template, groups) for template in templates
        )
        crosses = sorted(itertools.islice(expanded, MAX_CROSSES + 1), key=lambda cross: (len(cross), cross))
        if len(crosses) > MAX_CROSSES:
            raise DataError(
                f"the wildcards in `cross` expand to more than {MAX_CROSSES:,} crosses; name the namespaces"
            )
        if not self.config.keep_duplicate_crosses:
            first_orderings: dict[Cross, Cross] = {}
            for cross in crosses:
                first_orderings.setdefault(tuple(sorted(cross)), cross)
            crosses = list(first_orderings.values())
        # Repeats of a group must be adjacent, so that the expander can omit mirrored features.
        return [tuple(sorted(cross)) if len(set(cross)) < len(cross) else cross for cross in crosses]

    def find_unmatched_crosses(self, matched: Iterable[Cross]) -> list[str]:
        """Return the configured crosses of which `matched` has no instance."""
        sorted_crosses = [sorted(cross) for cross in matched]

        def matches_template(template: Template, cross: list[int]) -> bool:
            named = (group for group in template if group is not None)
            return len(cross) == len(template) and all(
                cross.count(each) >= template.count(each) for each in named
            )

        declared = zip(self._crosses, self.templates, strict=True)
        return [
            name
            for (name, _), template in declared
            if not any(matches_template(template, cross) for cross in sorted_crosses)
        ]

    def find_absent_namespaces(self, batches: Iterable[Batch], seen: Iterable[int] = ()) -> list[str]:
        """Return the configured namespaces, except those of crosses, that are in neither `batches` nor `seen`."""
        existing = {*seen, *(self.get_group(merge.partition("=")[0]) for merge in self.config.merge)}
        missing = {self.get_group(name): name for name in list_configured_namespaces(self.config)}
        missing = {group: name for group, name in missing.items() if group not in existing}
        if not missing:
            return []
        for batch in batches:
            groups = batch.get_arrays()["spans"]["group"]
            if not (missing := {group: name for group, name in missing.items() if group not in groups}):
                break
        return list(missing.values())

    def _expand_wildcards(self, template: Template, groups: list[int]) -> Iterator[Cross]:
        wildcards = template.count(None)
        # A crossed hash depends on the order of its parts, so the order is Vowpal Wabbit's.
        if wildcards > 1:
            template = tuple(sorted(template, key=lambda group: group is not None))
        if wildcards > 2:
            groups = groups[::-1]
        choices: Iterable[Cross] = itertools.combinations_with_replacement(groups, wildcards)
        if self.config.keep_duplicate_crosses:
            choices = itertools.product(groups, repeat=wildcards)
        for choice in map(iter, choices):
            yield tuple(next(choice) if group is None else group for group in template)

    def _get_groups(self, namespaces: Iterable[str]) -> set[int]:
        return set(map(self.get_group, namespaces))

    def _parse_merges(self, merges: Iterable[str]) -> dict[int | None, int]:
        """The key None stands for every group. A later merge overrides an earlier one."""
        targets: dict[int | None, int] = {}
        for merge in merges:
            target, equals, sources = merge.partition("=")
            if not equals:
                raise SettingsError(f"`merge={merge!r}` is invalid; expected NAMESPACE=FIRST,SECOND")
            for source in sources.split(","):
                if source.strip() == WILDCARD:
                    targets = {None: self.get_group(target)}
                else:
                    targets[self.get_group(source)] = self.get_group(target)
        return targets

    def _parse_group_values(self, option_name: str, values: Iterable[str]) -> dict[int | None, int]:
        """Parse values such as "2" and "3:title". The key None stands for every group."""
        numbers: dict[int | None, int] = {}
        for value in values:
            number, colon, namespace = value.partition(":")
            if not number.isdecimal():
                raise SettingsError(
                    f"`{option_name}={value!r}` is invalid; expected a number or NUMBER:NAMESPACE"
                )
            numbers[self.get_group(namespace) if colon else None] = int(number)
        return numbers


def list_configured_namespaces(config: FeatureConfig) -> list[str]:
    """Return the namespaces named by `ignore`, `keep`, `ignore_linear`, `ngram` and `skips`."""
    with_ngrams = [each.partition(":")[2] for each in (*config.ngram, *config.skips) if ":" in each]
    return [*config.ignore, *config.keep, *config.ignore_linear, *with_ngrams]


@functools.cache
def build_ngram_patterns(length: int, skips: int) -> tuple[Pattern, ...]:
    """Return the patterns of all n-grams of 2 to `length` features that skip at most `skips` features."""
    all_patterns = (
        pattern
        for size in range(1, length)
        for pattern in itertools.combinations(range(1, size + skips + 1), size)
    )
    exceeds_limit = length > MAX_NGRAM or skips >= MAX_NGRAM_PATTERNS
    patterns = () if exceeds_limit else tuple(itertools.islice(all_patterns, MAX_NGRAM_PATTERNS + 1))
    if exceeds_limit or len(patterns) > MAX_NGRAM_PATTERNS:
        raise SettingsError(
            f"`ngram={length}` with `skips={skips}` exceeds the limit of {MAX_NGRAM} features per n-gram or "
            f"{MAX_NGRAM_PATTERNS:,} n-grams per position; lower one of them"
        )
    return patterns
