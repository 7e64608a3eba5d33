"""Loads the sequence datasets, stored as Vowpal Wabbit text with numbered tags, as lists of tokens and tags."""

import gzip


def read_sequences(path):
    """Return each sequence as a list of lines, each split at its spaces."""
    blocks = gzip.decompress(path.read_bytes()).decode().strip("\n").split("\n\n")
    return [[line.split(" ") for line in block.split("\n")] for block in blocks]


def load_tagged_splits(data_directory, path_pattern, tags_path, column_count):
    """Return (sentences, tags) for training and for testing. In `path_pattern`, {} stands for train or test."""
    tag_names = (data_directory / tags_path).read_text().split("\n")

    def parse_token(row):
        cells = [
            cell.replace("_COLON_", ":").replace("_PIPE_", "|") for cell in row[2 : 2 * column_count + 1 : 2]
        ]
        return cells[0] if column_count == 1 else tuple(cells)

    def load_split(split):
        sequences = read_sequences(data_directory / f"{path_pattern.format(split)}.vw.gz")
        sentences = [list(map(parse_token, rows)) for rows in sequences]
        return sentences, [[tag_names[int(row[0]) - 1] for row in rows] for rows in sequences]

    return load_split("train"), load_split("test")
