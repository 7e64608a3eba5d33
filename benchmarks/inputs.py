"""Large inputs for the benchmarks: repeated real datasets and a synthetic click log. Existing files are reused."""

import gzip
import re
import shutil

import numpy as np

DEFAULT_SIZE_BYTES = 300 * 10**6


def read_lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def convert_svmlight_to_vw(text):
    return re.sub(rb"(?m)^(\S+) ", rb"\1 |f ", text)


def repeat_to_size(source, target, size=DEFAULT_SIZE_BYTES, convert=bytes):
    """Write whole copies of the gzip file `source` until `target` has at least `size` bytes, and return `target`."""
    if not target.exists():
        text = convert(gzip.decompress(source.read_bytes()))
        target.write_bytes(text * -(-size // len(text)))
    return target


def concatenate_copies(source, scale):
    """Return a file that holds `scale` copies of `source`."""
    target = source.with_name(f"{scale}x-{source.name}") if scale > 1 else source
    if not target.exists():
        with target.open("wb") as copies:
            for _ in range(scale):
                with source.open("rb") as original:
                    shutil.copyfileobj(original, copies)
    return target


def compress_file(source):
    target = source.with_name(source.name + ".gz")
    if not target.exists():
        with source.open("rb") as uncompressed, gzip.open(target, "wb", compresslevel=6) as compressed:
            shutil.copyfileobj(uncompressed, compressed)
    return target


def generate_click_log(target, size=DEFAULT_SIZE_BYTES):
    """Ten counts and 25 Zipf-distributed categories of 5 to 5 million values, with clicks from a sparse model."""
    if target.exists():
        return target
    rng = np.random.default_rng(0)
    cardinalities = np.geomspace(5, 5e6, 25).round()
    rows_per_chunk = 50_000
    template = (
        "%d |i " + " ".join(f"i{index}:%d" for index in range(10)) + " |c " + " ".join(["%08x"] * 25) + "\n"
    )
    with target.open("w") as stream:
        while stream.tell() < size:
            counts = rng.lognormal(1, 1.5, (rows_per_chunk, 10)).astype(np.int64)
            # P(rank) ~ 1 / rank
            ranks = ((cardinalities + 1) ** rng.random((rows_per_chunk, 25))).astype(np.int64)
            category_ids = ((ranks * 25 + np.arange(25)) * 2654435761 % 2**32) | 0xA0000000
            logits = 0.35 * np.sin(category_ids).sum(axis=1) + 0.3 * np.log1p(counts[:, 0]) - 2
            labels = np.where(rng.random(rows_per_chunk) < 1 / (1 + np.exp(-logits)), 1, -1)
            stream.writelines(
                template % tuple(row) for row in np.column_stack([labels, counts, category_ids]).tolist()
            )
    return target
