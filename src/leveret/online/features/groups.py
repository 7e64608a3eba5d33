# cython: infer_types=True
"""The feature plan as arrays for compiled code, indexed by namespace group."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import AFFIX_GROUP, SPELLING_GROUP
from cython.cimports.leveret.online.features.row import MAX_GROUPS
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memset

from leveret.errors import DataError
from leveret.online.features.plan import FeaturePlan


@cython.final
@cython.cclass
class NamespaceGroups:
    """Assigns consecutive indices to group keys as they occur in the data.

    `patterns` and `cross_list` are flattened lists of lists: each list starts with its length, and a length of 0
    ends them. A cross lists its group indices and then its rank, which is 0 unless it is factorized.
    """

    def __init__(self, plan: FeaturePlan) -> None:
        self.plan = plan
        self.keys, self.crosses, self.matched = [], [], set()
        self._pattern_lists = {}
        self._cross_list, self._cross_has_matched = Buffer(), Buffer()
        for key in plan.list_crossed_groups():
            self.get_index(key)
        self.rebuild_crosses()

    def get_index(self, key: uint32_t) -> int32_t:
        bucket: uint32_t = key % (2 * MAX_GROUPS)
        while self._bucket_indices[bucket]:
            if self._bucket_keys[bucket] == key:
                return self._bucket_indices[bucket] - 1
            bucket = (bucket + 1) % (2 * MAX_GROUPS)
        return self._add_group(key, bucket)

    def _add_group(self, key: uint32_t, bucket: uint32_t) -> int32_t:
        group_index: int32_t = len(self.keys)
        if group_index == MAX_GROUPS:
            raise DataError(
                f"the data has more than {MAX_GROUPS:,} namespaces; check for a missing space after a pipe character"
            )
        is_ignored, is_linear, patterns, feature_limit = self.plan.get_namespace_options(key)
        self.is_ignored[group_index], self.is_linear[group_index] = is_ignored, is_linear
        self.feature_limits[group_index] = feature_limit
        if patterns not in self._pattern_lists:
            self._pattern_lists[patterns] = Buffer()
        self.patterns[group_index] = _flatten_lists(patterns, self._pattern_lists[patterns])
        self.keys.append(key)
        self._bucket_keys[bucket], self._bucket_indices[bucket] = key, group_index + 1
        self.crosses_are_stale |= self.plan.has_wildcards
        self.merge_targets[group_index] = group_index
        target: uint32_t = self.plan.get_merge_target(key)
        self.merge_targets[group_index] = self.get_index(target)
        return group_index

    def register_batch_groups(self, batch: Batch) -> cython.int:
        """Index all groups of a batch, so that wildcards are expanded once per batch and not once per line."""
        for index in range(batch.span_count):
            if len(self.keys) < MAX_GROUPS:
                self.get_index(batch.spans[index].group)
        return 0

    def rebuild_crosses(self) -> cython.int:
        self.matched = self.get_matched_crosses()
        ranked = self.plan.list_ranked_crosses(
            [key for key in self.keys if key not in (AFFIX_GROUP, SPELLING_GROUP)]
        )
        self.crosses = [cross for cross, _ in ranked]
        encoded_crosses = [[self.get_index(key) for key in cross] + [rank] for cross, rank in ranked]
        self.cross_list = _flatten_lists(encoded_crosses, self._cross_list)
        self.cross_has_matched = cython.cast(
            cython.p_uchar, self._cross_has_matched.reserve(len(encoded_crosses))
        )
        memset(self.cross_has_matched, 0, len(encoded_crosses))
        self.crosses_are_stale = False
        return 0

    def get_known_groups(self) -> list[int]:
        """Return the keys of the groups that have occurred so far or that a cross names."""
        return list(self.keys)

    def get_matched_crosses(self) -> set[tuple[int, ...]]:
        """Return the crosses that have produced a feature so far."""
        return self.matched | {
            cross for index, cross in enumerate(self.crosses) if self.cross_has_matched[index]
        }


@cython.cfunc
def _flatten_lists(lists: object, buffer: Buffer) -> cython.pointer[uint32_t]:
    numbers = [number for items in lists for number in (len(items), *items)] + [0]
    memory = cython.cast(cython.pointer[uint32_t], buffer.reserve(4 * len(numbers)))
    for index, number in enumerate(numbers):
        memory[index] = number
    return memory
