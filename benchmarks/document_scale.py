"""Indexing and search as a collection grows: python -m benchmarks.document_scale DATA_FOLDER

A larger collection is copies of SciFact, each size in a new process and home. Copies find their
embeddings in the cache, so the model's own rate is measured apart. --distinct embeds every copy.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks.document_search import indexed, write_corpus
from benchmarks.tool_search import read_lines
from vagus.retrieval.embedding import DEFAULT_MODEL, OnnxEmbedder
from vagus.retrieval.encoder import find_model
from vagus.retrieval.ranking import percentile
from vagus.toolbox.knowledge.chunks import split
from vagus.toolbox.knowledge.indexing import WINDOW_BYTES
from vagus.toolbox.knowledge.search import Filter

_ABSTRACTS_TIMED = 200


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def measure(data: Path, copies: int, distinct: bool, scratch: Path) -> None:
    os.environ["VAGUS_HOME"] = str(scratch / "home")
    corpus = read_lines(data / "corpus.jsonl")
    for copy in range(copies):
        mark = f" {uuid.uuid4().hex[:4]}" if distinct else ""
        entries = [entry | {"title": entry["title"] + mark} for entry in corpus]
        write_corpus(entries, scratch / "documents" / str(copy))
    started = time.perf_counter()
    knowledge_base = indexed(scratch / "documents")
    took, peak = time.perf_counter() - started, peak_megabytes()
    print(
        f"{copies:2} x: {len(knowledge_base.store.keys()):,} chunks "
        f"indexed in {took:.0f} s, {peak} MB"
    )
    seconds = []
    for case in read_lines(data / "queries.jsonl"):
        started = time.perf_counter()
        knowledge_base.search([case["query"]], 10, Filter())
        seconds.append((time.perf_counter() - started) * 1000)
    first, *warm = seconds
    print(
        f"      search: first {first:.0f} ms, then median {percentile(warm, 0.5):.0f} ms and "
        f"p95 {percentile(warm, 0.95):.0f} ms, {peak_megabytes()} MB"
    )


def embedding_rate(data: Path) -> None:
    embedder = OnnxEmbedder(find_model(DEFAULT_MODEL))
    started = time.perf_counter()
    for entry in read_lines(data / "corpus.jsonl")[:_ABSTRACTS_TIMED]:
        embedder.embed([f"{entry['title']}\n{part}" for part in split(entry["text"], WINDOW_BYTES)])
    print(f"embedding: {_ABSTRACTS_TIMED / (time.perf_counter() - started):.0f} abstracts a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds retrieval-en/")
    parser.add_argument("--copies", type=int, help="only this size, in place of 1, 10 and 16")
    parser.add_argument("--distinct", action="store_true")
    arguments = parser.parse_args()
    if arguments.copies:
        with tempfile.TemporaryDirectory() as folder:
            data = arguments.data / "retrieval-en"
            measure(data, arguments.copies, arguments.distinct, Path(folder))
    else:
        for size in ("1", "10", "16"):
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--copies", size]
            subprocess.run(command, check=True)
        embedding_rate(arguments.data / "retrieval-en")
