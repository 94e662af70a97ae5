"""Memoise the real default encoder on disk, so that one test run encodes each image once."""

import hashlib

import numpy as np
from filelock import FileLock

from sfumato.encoders import runtime
from sfumato.encoders.registry import DEFAULT_ENCODER


class MemoizedRuntime:
    """A runtime that stores the output for each input batch in `cache_directory`, which processes may share."""

    def __init__(self, real_runtime, cache_directory):
        self.real_runtime = real_runtime
        self.cache_directory = cache_directory
        self.batch_size = real_runtime.batch_size
        self.stream_count = real_runtime.stream_count

    def __call__(self, pixels):
        path = self.cache_directory / f"{hashlib.sha256(pixels.tobytes()).hexdigest()}.npy"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                np.save(path, self.real_runtime(pixels))
            return np.load(path)


def install_memoized_encoder(monkeypatch, cache_directory):
    """Wrap the runtime of the default encoder in a `MemoizedRuntime`."""

    def load_runtime(encoder, precision, picture_count):
        real_runtime = runtime.load_runtime(encoder, precision, picture_count)
        if encoder.name != DEFAULT_ENCODER.name:
            return real_runtime
        runtime_directory = cache_directory / f"{precision}-{real_runtime.batch_size}"
        runtime_directory.mkdir(parents=True, exist_ok=True)
        return MemoizedRuntime(real_runtime, runtime_directory)

    monkeypatch.setattr("sfumato.encoders.pipeline.load_runtime", load_runtime)
