"""Hash, decode and encode files on a Ray cluster. The calling process remains the only writer."""

import contextlib
import itertools
import logging
import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from sfumato.collection.ingest.encoding import IngestItem, hash_and_encode_items
from sfumato.collection.model.encoder_config import select_encoder_config
from sfumato.encoders.registry import get_encoder
from sfumato.encoders.runtime import list_precisions
from sfumato.errors import SfumatoError
from sfumato.store.features import EncoderConfig

# The number of items that a worker receives at once, and that are processed again if it dies.
CPU_BATCH_SIZE = 32
GPU_BATCH_SIZE = 512
# A GPU needs several cores to decode its input.
MAX_CORES_PER_GPU = 8


@contextlib.contextmanager
def connect_cluster(address: str) -> Iterator[RayCluster]:
    """Connect to the running Ray cluster at `address`, which is "HOST:PORT" or "auto". An open connection is reused.

    Raises:
        SfumatoError: If Ray is not installed, if `address` is invalid, or if the cluster fails.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise SfumatoError(
            "Encoding on a cluster needs Ray, which is not installed.",
            'Add it here and on each machine with: pip install "ray[data]"',
        ) from error
    if address != "auto" and (":" not in address or "://" in address):
        raise SfumatoError(
            f"{address!r} is no running cluster.", "Give its head as HOST:PORT, or auto, on one of its machines."
        )
    owns_connection = not ray.is_initialized()
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Ray prints to stdout when a worker dies.
            if owns_connection:
                ray.init(address, log_to_driver=False, logging_level="error")
                logging.getLogger("ray.data").setLevel(logging.ERROR)
            yield RayCluster(ray)
    except (ConnectionError, ray.exceptions.RayError) as error:
        cause = getattr(error, "cause", None) or error
        last_line = str(cause).strip().splitlines()[-1]
        raise SfumatoError(
            f"The Ray cluster at {address} failed: {last_line}",
            "Check `ray status` and its token, and try again; finished work is kept.",
        ) from error
    finally:
        if owns_connection:
            ray.shutdown()


class RayCluster:
    """A connected Ray cluster, whose machines see the files at the same paths."""

    def __init__(self, ray: Any) -> None:
        resources = ray.cluster_resources()
        self._ray = ray
        self._cpu_count = int(resources.get("CPU", 0))
        self._gpu_count = int(resources.get("GPU", 0))

    def select_encoder_config(self) -> EncoderConfig:
        """Return the configuration for a new collection: f16 if the cluster has a GPU, and else a CPU precision."""
        config = select_encoder_config()
        cpu_precision = next(name for name in list_precisions(get_encoder(config.encoder)) if name != "f16")
        return config._replace(precision="f16" if self._gpu_count else cpu_precision)

    def hash_and_encode_items(
        self, items: list[IngestItem], encoder_config: EncoderConfig, stored_crop_keys: set[str]
    ) -> Iterator[IngestItem]:
        """Run `encoding.hash_and_encode_items` on the cluster, and yield processed copies of `items` in order."""
        use_gpu = encoder_config.precision == "f16"
        worker_count = self._gpu_count if use_gpu else self._cpu_count
        if not worker_count:
            raise SfumatoError(
                f"This collection is encoded in {encoder_config.precision}, for which the cluster has no worker."
            )
        cores_per_worker = max(1, min(self._cpu_count // worker_count, MAX_CORES_PER_GPU)) if use_gpu else 1
        batch_size = GPU_BATCH_SIZE if use_gpu else CPU_BATCH_SIZE
        environment = {"SFUMATO_THREADS": str(cores_per_worker)}
        if not use_gpu:
            environment["SFUMATO_DEVICE"] = "cpu"
        batches = [{"items": pickle.dumps(list(batch))} for batch in itertools.batched(items, batch_size, strict=False)]

        ray_data = self._ray.data
        context = ray_data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        initial_size = min(worker_count, len(batches))
        results = ray_data.from_items(batches, override_num_blocks=len(batches)).map(
            _EncodingActor,
            fn_constructor_args=(encoder_config, stored_crop_keys),
            compute=ray_data.ActorPoolStrategy(min_size=1, initial_size=initial_size, max_size=worker_count),
            num_cpus=cores_per_worker,
            num_gpus=int(use_gpu),
            runtime_env={"env_vars": environment},
        )
        for batch in results.iter_batches(batch_size=1, batch_format="pyarrow"):
            yield from pickle.loads(batch["items"][0].as_py())


class _EncodingActor:
    """Processes pickled batches of items. If it dies, Ray restarts it and resends the lost batch."""

    def __init__(self, encoder_config: EncoderConfig, stored_crop_keys: set[str]) -> None:
        self._encoder_config = encoder_config
        self._stored_crop_keys = stored_crop_keys

    def __call__(self, batch: dict[str, bytes]) -> dict[str, bytes]:
        config = self._encoder_config
        if config.precision not in list_precisions(get_encoder(config.encoder)):
            raise SfumatoError(f"One of its machines does not run {config.precision}.")
        processed_items = hash_and_encode_items(pickle.loads(batch["items"]), config, self._stored_crop_keys)
        return {"items": pickle.dumps(list(processed_items))}
