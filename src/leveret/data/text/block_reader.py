"""Reads a large file of Vowpal Wabbit text or svmlight in block-shuffled order."""

from collections.abc import Sequence

import numpy as np

from leveret.data.batch import Batch
from leveret.data.block_shuffle import BlockShufflePlan, FileBlocks, supports_block_shuffle
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.formats import is_svmlight, is_vw_json
from leveret.data.streams import InputStream
from leveret.data.text.parser import TextParser
from leveret.data.text.reader import CHUNK_BYTES, assign_locations


def plan_text_block_shuffle(
    paths: Sequence[str], parser_config: ParserConfig, reader_config: ReaderConfig, seed: int
) -> BlockShufflePlan | None:
    if parser_config.multiline or not supports_block_shuffle(paths):
        return None
    path = paths[0]
    if is_vw_json(path, reader_config.format) or not (blocks := FileBlocks.scan(path, reader_config.threads)):
        return None
    with InputStream(path) as file, file.translate_read_errors():
        svmlight = is_svmlight(file.stream.read(CHUNK_BYTES), reader_config.format)

    def parse_blocks(block_indices: np.ndarray, rng: np.random.Generator) -> Batch:
        text, size, line_numbers = blocks.read_blocks(block_indices, rng)
        batch = TextParser(parser_config, svmlight).parse(text, size, reader_config.skip_bad_rows)
        lines = batch.get_arrays()["lines"]
        lines["number"] = line_numbers[lines["number"] - 1]
        batch.bad_rows = [
            (int(line_numbers[line - 1]), column, message) for line, column, message in batch.bad_rows
        ]
        return next(assign_locations([batch], path))

    return blocks.plan_shuffle(CHUNK_BYTES, seed, parse_blocks)
