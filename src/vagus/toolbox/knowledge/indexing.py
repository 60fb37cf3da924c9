"""Bringing the store up to date with some files: first their text, then its vectors."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from vagus.retrieval.embedding import Embedder, unit
from vagus.retrieval.encoder import Vector
from vagus.sandbox.roots import Roots
from vagus.toolbox.knowledge.chunks import Chunk, Page, chunks_of, split
from vagus.toolbox.knowledge.reading import READERS, Unreadable, read_pages
from vagus.toolbox.knowledge.store import Document, Store

Report = Callable[[float, str], None]
"""Takes the share that is done and what is going on. It raises if the work is to stop."""

WINDOW_BYTES = 1200  # about what a small model reads at once
_BATCH = 32
_OLD_OFFICE = (".doc", ".ppt", ".rtf", ".odt", ".odp")


class Problem(BaseModel):
    source: str
    reason: str


class Indexed(BaseModel):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: int = 0  # not documents
    unreadable: list[Problem] = []
    notice: str | None = None


def read_files(
    store: Store, roots: Roots, paths: Sequence[Path], collection: str, report: Report
) -> Indexed:
    known = {document.source: (key, document) for key, document in under(store, paths, collection)}
    files = list(dict.fromkeys(file for path in paths for file in _files(roots, path)))
    outcome = Indexed()
    for done, file in enumerate(files):
        if file.suffix.lower() not in (*READERS, *_OLD_OFFICE) and file not in paths:
            outcome.skipped += 1
            continue
        earlier = known.get(str(file))
        try:
            document = _document(file, collection)
            if earlier and earlier[1].version == document.version:
                outcome.unchanged += 1
            else:
                store.put(document, _chunks(file, done / len(files), report))
                outcome.updated += bool(earlier)
                outcome.added += not earlier
            known.pop(str(file), None)
        except (Unreadable, OSError) as error:
            source = str(file).encode(errors="replace").decode()
            outcome.unreadable.append(Problem(source=source, reason=str(error)))
    store.remove([key for key, _ in known.values()])
    outcome.removed = len(known)
    return outcome


def under(store: Store, paths: Sequence[Path], collection: str) -> list[tuple[int, Document]]:
    """The collection's documents that are at or below these paths."""
    wanted = set(paths)
    return [
        (key, document)
        for key, document in store.documents().items()
        if document.collection == collection
        and not wanted.isdisjoint([Path(document.source), *Path(document.source).parents])
    ]


def embed_chunks(store: Store, embedder: Embedder, report: Report) -> None:
    keys = store.unembedded(embedder.identity)
    for start in range(0, len(keys), _BATCH):
        report(start / len(keys), f"Embedding passage {start + 1} of {len(keys)}")
        passages = store.passages(keys[start : start + _BATCH])
        windows = {key: _windows(passage.chunk, embedder) for key, passage in passages.items()}
        made = iter(embedder.embed([text for texts in windows.values() for text in texts]))
        vectors = {key: _mean([next(made) for _ in texts]) for key, texts in windows.items()}
        store.add_vectors(embedder.identity, vectors)


def _files(roots: Roots, path: Path) -> Iterator[Path]:
    """`~$` starts the name of the lock that Office keeps beside an open file."""
    found = roots.walk(path) if path.is_dir() else [path]
    return (file for file in found if file.is_file() and not file.name.startswith(("~$", "._")))


def _document(file: Path, collection: str) -> Document:
    if file.suffix.lower() not in READERS:
        raise Unreadable(f"these kinds can be read: {' '.join(READERS)}")
    if str(file).encode(errors="replace").decode() != str(file):
        raise Unreadable("its name is not Unicode. Rename it")
    status = file.stat()
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    date = datetime.date.fromtimestamp(status.st_mtime).isoformat()
    return Document(collection, str(file), version, date)


def _chunks(file: Path, share: float, report: Report) -> list[Chunk]:
    def pages() -> Iterator[Page]:
        report(share, f"Reading {file.name}")
        for page in read_pages(file):
            yield page
            report(share, f"Reading {file.name}" + f", page {page.number}" * bool(page.number))

    return list(chunks_of(pages()))


def _windows(chunk: Chunk, embedder: Embedder) -> list[str]:
    """The parts of a chunk that the model can read, each under the chunk's heading."""
    parts = (f"{chunk.heading}\n{part}".strip() for part in split(chunk.text, WINDOW_BYTES))
    return list(filter(embedder.reads, parts))


def _mean(vectors: list[Vector]) -> Vector | None:
    return unit(np.mean(vectors, axis=0)) if vectors else None
