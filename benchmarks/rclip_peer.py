"""Encode images with rclip's decoding and model code. Usage: rclip_peer.py VISUAL.onnx

Each line of stdin is a directory. After encoding its images, the script prints their count.
"""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from rclip import model_download
from rclip.model import Model
from rclip.utils.helpers import read_image
from rclip.utils.preprocess import preprocess

BATCH_SIZE = 8


def main() -> None:
    """Load the ONNX model that the command line names, and process directories until stdin closes."""
    model_download.download_visual_query_model = lambda: sys.argv[1]
    model = Model()
    executor = ThreadPoolExecutor(os.cpu_count())
    for line in sys.stdin:
        paths = sorted(Path(line.strip()).iterdir())
        images = executor.map(lambda path: preprocess(read_image(str(path))), paths)
        image_count = 0
        for batch in itertools.batched(images, BATCH_SIZE, strict=False):
            image_count += len(model.compute_preprocessed_image_features(list(batch), for_indexing=True))
        print(image_count, flush=True)


if __name__ == "__main__":
    main()
