"""Compare the encoding throughput of Sfumato with that of a baseline and of two peer tools.

ATLAS_PYTHON is an interpreter that has Embedding Atlas, and RCLIP_PYTHON one that has rclip. A peer whose variable is
not set is skipped.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyvips
import timm
import torch
from baseline import BaselineEncoder
from common import (
    IS_SMOKE_TEST,
    LARGE_IMAGE_PATHS,
    PORTRAITS,
    SFUMATO_COMMAND,
    WORK_DIRECTORY,
    Command,
    run_sections,
    run_timed,
    select_by_mode,
)

import sfumato
from sfumato.arrays import l2_normalize
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.inference import extract_features

BENCHMARKS_DIRECTORY = Path(__file__).parent
REPEAT_COUNT = select_by_mode(3, 1)
# Restricts oneDNN, MKL and PyTorch to AVX2.
AVX2_ENVIRONMENT = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
# Arguments: OUTPUT.npy IMAGE...
SAVE_FEATURES_SCRIPT = """
import sys
from pathlib import Path

import numpy as np

from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.inference import extract_features

paths = [Path(argument) for argument in sys.argv[2:]]
np.save(sys.argv[1], extract_features(paths, [DEFAULT_ENCODER])[DEFAULT_ENCODER])
"""


def create_small_images() -> Path:
    """Copy 96 portrait thumbnails into a directory, and return it."""
    directory = WORK_DIRECTORY / "small"
    directory.mkdir(exist_ok=True)
    sample = select_by_mode(slice(5, 96 * 70, 70), slice(2))
    for path in sorted(PORTRAITS.image_directory.iterdir())[sample]:
        shutil.copyfile(path, directory / path.name)
    return directory


def create_large_images() -> Path:
    """Write 32 JPEGs of 24 MP into a directory, and return it. Noise gives them the file size of real scans."""
    directory = WORK_DIRECTORY / "24mp"
    directory.mkdir(exist_ok=True)
    pixel_count = select_by_mode(24e6, 1e6)
    for index in range(select_by_mode(32, 1)):
        output_path = directory / f"{index}.jpg"
        if not output_path.exists():
            image = pyvips.Image.new_from_file(str(LARGE_IMAGE_PATHS[index % len(LARGE_IMAGE_PATHS)]))
            image = image.resize((pixel_count / image.width / image.height) ** 0.5)
            noise = pyvips.Image.gaussnoise(image.width, image.height, mean=0, sigma=3, seed=index)
            (image + noise).cast("uchar").jpegsave(str(output_path), Q=89)
    return directory


def export_rclip_model() -> Path:
    """Export rclip's architecture, ViT-B/32 at 256 pixels in float32, and return the path. This needs `onnx`.

    The weights are random, which does not affect the speed.
    """
    path = WORK_DIRECTORY / "rclip.onnx"
    if not path.exists():
        model = timm.create_model("vit_base_patch32_clip_256", num_classes=512).eval()
        torch.onnx.export(
            model,
            (torch.zeros(2, 3, 256, 256),),
            path,
            opset_version=18,
            dynamo=False,
            input_names=["input"],
            dynamic_axes={"input": {0: "batch"}},
        )
    return path


def build_peer_commands() -> dict[str, list[str | Path]]:
    """Return the command that starts each available peer, by the peer's name."""
    commands: dict[str, list[str | Path]] = {}
    if atlas_python := os.environ.get("ATLAS_PYTHON"):
        commands["Embedding Atlas"] = [atlas_python, BENCHMARKS_DIRECTORY / "atlas_peer.py"]
    rclip_python = os.environ.get("RCLIP_PYTHON")
    # ONNX Runtime cannot be restricted to AVX2.
    if rclip_python and "ONEDNN_MAX_CPU_ISA" not in os.environ:
        commands["rclip"] = [rclip_python, BENCHMARKS_DIRECTORY / "rclip_peer.py", export_rclip_model()]
    return commands


def encode_with_peer(peer: subprocess.Popen[str], directory: Path) -> None:
    """Send `directory` to a peer process, and wait until it has encoded every image."""
    assert peer.stdout is not None
    print(directory, file=peer.stdin, flush=True)
    encoded_count = int(peer.stdout.readline())
    assert encoded_count == len(list(directory.iterdir()))


def compare_throughput(image_directory: Path) -> None:
    """Print the median images per second of each tool. The tools alternate, after a warm-up run on one image."""
    warmup_directory = WORK_DIRECTORY / "warmup"
    warmup_directory.mkdir(exist_ok=True)
    shutil.copyfile(LARGE_IMAGE_PATHS[0], warmup_directory / "one.jpg")

    baseline = BaselineEncoder()
    tools: dict[str, Callable[[Path], object]] = {
        "sfumato": sfumato.embed,
        "baseline": lambda directory: baseline.encode_files(sorted(directory.iterdir())),
    }
    with contextlib.ExitStack() as exit_stack:
        for name, command in build_peer_commands().items():
            peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            tools[name] = partial(encode_with_peer, exit_stack.enter_context(peer))
        for encode_directory in tools.values():
            encode_directory(warmup_directory)
        durations: dict[str, list[float]] = {name: [] for name in tools}
        for _ in range(REPEAT_COUNT):
            for name, encode_directory in tools.items():
                start = time.perf_counter()
                encode_directory(image_directory)
                durations[name].append(time.perf_counter() - start)

    paths = sorted(image_directory.iterdir())
    rates = {name: len(paths) / statistics.median(seconds) for name, seconds in durations.items()}
    mean_megabytes = statistics.mean(path.stat().st_size for path in paths) / 1e6
    instruction_set = os.environ.get("ONEDNN_MAX_CPU_ISA", "")
    print(f"{len(paths)} {image_directory.name} JPEGs of {mean_megabytes:.2f} MB {instruction_set}")
    for name, rate in rates.items():
        print(f"  {name}: {rate:.1f} a second; sfumato is {rates['sfumato'] / rate:.2f}x", flush=True)


def compare_throughput_with_avx2() -> None:
    """Run the section `small` in a subprocess that is restricted to AVX2. The smoke test skips this."""
    if not IS_SMOKE_TEST:
        subprocess.run([sys.executable, __file__, "small"], env=os.environ | AVX2_ENVIRONMENT, check=True)


def measure_numerical_differences() -> None:
    """Print the cosine similarity of this processor's features to those with AVX2 alone, and to those in float32."""
    paths = sorted(create_small_images().iterdir())
    avx2_path = WORK_DIRECTORY / "avx2.npy"
    subprocess.run(
        [sys.executable, "-c", SAVE_FEATURES_SCRIPT, avx2_path, *paths], env=os.environ | AVX2_ENVIRONMENT, check=True
    )
    default_features = l2_normalize(extract_features(paths, [DEFAULT_ENCODER])[DEFAULT_ENCODER].astype("f4"))
    variants = {"AVX2": np.load(avx2_path), "f32": extract_features(paths, [DEFAULT_ENCODER], "f32")[DEFAULT_ENCODER]}
    for name, features in variants.items():
        cosines = np.vecdot(default_features, l2_normalize(features.astype("f4")))
        print(f"Cosine to {name}: mean {cosines.mean():.4f}, least {cosines.min():.4f}")


def time_single_image() -> None:
    """Print the median time of a whole process that handles one image, including start-up."""
    commands: dict[str, Command] = {
        "classify": [*SFUMATO_COMMAND, "classify", LARGE_IMAGE_PATHS[0]],
        "--help": [*SFUMATO_COMMAND, "--help"],
    }
    if not IS_SMOKE_TEST:
        commands["baseline"] = [sys.executable, BENCHMARKS_DIRECTORY / "baseline.py", LARGE_IMAGE_PATHS[0]]
    for name, command in commands.items():
        seconds = statistics.median(run_timed(*command).seconds for _ in range(REPEAT_COUNT))
        print(f"Whole process, {name}: {seconds:.2f} s")


if __name__ == "__main__":
    run_sections(
        {
            "one_picture": time_single_image,
            "small": lambda: compare_throughput(create_small_images()),
            "large": lambda: compare_throughput(create_large_images()),
            "avx2": compare_throughput_with_avx2,
            "other_processors": measure_numerical_differences,
        }
    )
