"""Encode images with Embedding Atlas's embedder and its default model.

Each line of stdin is a directory. After encoding its images, the script prints their count.
"""

import asyncio
import sys
from pathlib import Path

from embedding_atlas.embedding import create_embedder
from embedding_atlas.projection import _run_embedding


def main() -> None:
    """Load the model once, and process directories until stdin closes."""
    embedder = create_embedder("transformers", modality="image", model=None, embedder_args={})
    for line in sys.stdin:
        images = [{"bytes": path.read_bytes()} for path in sorted(Path(line.strip()).iterdir())]
        coroutine = _run_embedding(embedder, images, batch_size=None, max_concurrency=1, model=None, embedder_args={})
        print(len(asyncio.run(coroutine)), flush=True)


if __name__ == "__main__":
    main()
