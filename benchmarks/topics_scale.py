"""Times `leveret topics train` on a generated text file that exceeds the memory limit: 100,000 words, 512 topics.

python benchmarks/topics_scale.py WORK [--documents 1000000] [--passes 3]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

WORD_COUNT, TOPIC_COUNT, TOKENS_PER_DOCUMENT, THREAD_COUNT = 100_000, 512, 150, 2
DOCUMENTS_PER_BLOCK = 10_000


def generate_corpus(path, document_count):
    """Each document mixes common words with three topics. A topic is Zipf's law over a permutation of the words."""
    rng = np.random.default_rng(0)
    word_bytes = np.full((WORD_COUNT, 6), ord(" "), np.uint8)
    word_bytes[:, 0] = ord("x")
    word_bytes[:, 1:5] = ord("a") + np.arange(WORD_COUNT)[:, None] // 26 ** np.arange(4) % 26
    offsets = rng.integers(WORD_COUNT, size=TOPIC_COUNT)
    strides = 10 * rng.integers(1, WORD_COUNT // 10, size=TOPIC_COUNT) + 3  # coprime to the number of words
    shape = DOCUMENTS_PER_BLOCK, TOKENS_PER_DOCUMENT
    with path.open("wb") as file:
        for _ in range(document_count // DOCUMENTS_PER_BLOCK):
            document_topics = rng.integers(TOPIC_COUNT, size=(DOCUMENTS_PER_BLOCK, 3))
            topics = np.take_along_axis(document_topics, rng.integers(3, size=shape), 1)
            ranks = (WORD_COUNT ** rng.random(shape)).astype(int)
            words = np.where(rng.random(shape) < 0.2, ranks + 50, offsets[topics] + strides[topics] * ranks)
            text = word_bytes[words % WORD_COUNT]
            text[:, -1, -1] = ord("\n")
            file.write(text.tobytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    path = arguments.work / f"corpus-{arguments.documents}.txt"
    if not path.exists():
        generate_corpus(path, arguments.documents)
    options = f"--topics {TOPIC_COUNT} --passes {arguments.passes} --threads {THREAD_COUNT} --max-share 1"
    command = [sys.executable, "-m", "leveret", "topics", "train", path, *options.split()]
    start_time = time.perf_counter()
    process = subprocess.Popen([*command, "-o", arguments.work / "scale.model"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if status:
        sys.exit("training failed")
    rate = arguments.documents * arguments.passes / seconds / THREAD_COUNT
    print(f"{seconds:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB, {rate:,.0f} documents per second per core")


if __name__ == "__main__":
    main()
