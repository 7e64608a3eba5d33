import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import SettingsError
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.executor import ThreadExecutor
from leveret.parallel.sparse import SparseRowBlock, sum_row_blocks


@given(st.lists(st.sets(st.integers(0, 39)), min_size=1, max_size=6), st.sampled_from([None, 40]))
def test_sum_row_blocks_matches_numpy(key_sets, size):
    rng, expected, blocks = np.random.default_rng(0), np.zeros((40, 2), np.float32), []
    for keys in key_sets:
        block = SparseRowBlock(np.array(sorted(keys), np.uint32), rng.random((len(keys), 2), np.float32))
        expected[block.keys] += block.values
        blocks.append(block)
    keys, values = sum_row_blocks(blocks, size)
    assert keys is None or keys.tolist() == sorted(set().union(*key_sets))
    assert np.array_equal(values, expected if keys is None else expected[keys])


@given(st.integers(1, 70))
def test_reduction_order_depends_only_on_shard_count(shard_count):
    def join_results(results):
        return f"({' '.join(results)})"

    shards = range(shard_count)
    trees = {ThreadExecutor(thread_count).map_reduce(str, join_results, shards) for thread_count in (1, 3)}
    assert [tree.replace("(", "").replace(")", "") for tree in trees] == [" ".join(map(str, shards))]


@pytest.mark.parametrize("options", [{}, {"workers": 1}], ids=["threads", "dask"])
def test_executor_protocol(options):
    if options:
        pytest.importorskip("distributed")
    with ExecutorConfig(**options).open_executor(3) as executor:
        assert executor.is_remote == bool(options)
        assert executor.thread_count == (1 if options else 3)
        assert executor.get_data_memory_limit() > 0
        shards, exponent = executor.scatter([1, 2, 3]), executor.broadcast(2)
        assert list(executor.map(pow, shards, exponent)) == [1, 4, 9]
        assert executor.map_reduce(pow, sum, shards, exponent) == 14
        assert executor.map_reduce(pow, sum, shards, exponent, finalize=pow) == 14**2
        assert executor.gather(pow, [1, 2, 3], exponent) == [1, 4, 9]
        assert executor.gather(pow, [2, 3], exponent, store=lambda *pair: pair) == [(2, 4), (3, 9)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2, "cluster": "scheduler"}, "`workers` and `cluster` are mutually exclusive"),
        ({"deadline": 5}, "`deadline=5.0` requires `workers` or `cluster`"),
    ],
)
def test_invalid_executor_config_raises(options, message):
    with pytest.raises(SettingsError, match=message):
        ExecutorConfig(**options)
