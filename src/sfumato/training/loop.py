"""The training loop for every task, with mixed precision, early stopping, checkpoints and data parallelism."""

import copy
import math
import os
import time
from collections import Counter
from multiprocessing import get_context
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from accelerate import Accelerator
from torch.multiprocessing.spawn import ProcessException, start_processes

from sfumato.arrays import Integers
from sfumato.encoders.openvino_runtime import list_cpu_precisions
from sfumato.encoders.runtime import get_device
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.progress import log_status, track_progress
from sfumato.store.atomic_writes import atomic_write
from sfumato.threads import WORKER_COUNT, map_in_threads
from sfumato.training.config import TrainingConfig

CHECKPOINT_FILENAME = "checkpoint.pt"
# The file through which the worker processes find each other.
RENDEZVOUS_FILENAME = "meeting"
CHECKPOINT_INTERVAL_SECONDS = 120
MIN_EXAMPLES_PER_DEVICE = 2
WARMUP_FRACTION = 0.05
WEIGHT_DECAY = 0.01

# For each epoch: its number, the training metrics, and the validation metrics with the prefix "validation_".
TrainingHistory = list[dict[str, float]]
# The message and the hint of each `SfumatoError` that a worker process raises.
type _ErrorQueue = SimpleQueue[tuple[str, Hint | str]]


class _TrainingState(TypedDict):
    """The progress of a run. The keys are stored in checkpoint.pt, and cannot be renamed."""

    step: int  # The number of completed optimiser steps.
    sums: dict[str, float]  # The sum of each metric over the steps of the current epoch.
    history: TrainingHistory
    best: dict[str, torch.Tensor] | None  # The task's `state_dict` after its best epoch.
    # Only the file has these: the current `state_dict` of the task, the optimiser and the gradient scaler.
    weights: NotRequired[dict[str, torch.Tensor]]
    optimiser: NotRequired[dict[str, Any]]
    scaler: NotRequired[dict[str, Any] | None]


class TrainingTask(torch.nn.Module):
    """A network with its loss and its examples.

    `forward` takes the tensors from `load_batch`, and returns the batch mean of each metric by name, including "loss".

    Attributes:
        training_rows: The indices of the training examples.
        validation_rows: The indices of the validation examples.
        monitored_metric: The metric whose lowest validation value selects the best epoch.
    """

    training: bool
    training_rows: Integers
    validation_rows: Integers
    monitored_metric = "loss"

    def load_batch(self, rows: Integers, rng: np.random.Generator | None) -> list[torch.Tensor]:
        """Return the arguments of `forward` for the examples `rows`.

        Several threads call this method concurrently. `rng` is None during validation.
        """
        raise NotImplementedError


def train_task(task: TrainingTask, config: TrainingConfig, checkpoint_directory: Path) -> TrainingHistory:
    """Train `task` in place, resuming from the checkpoint in `checkpoint_directory` if there is one.

    Afterwards, `task` is on the CPU, in evaluation mode, and has the weights of its best epoch.

    Raises:
        SfumatoError: There are too few processors or examples for `config.devices`, or the loss is not finite.
    """
    device_count = _resolve_device_count(config, len(task.training_rows))
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    if device_count == 1:
        _Trainer(task, config, checkpoint_directory).run()
    else:
        _spawn_workers(device_count, task, config, checkpoint_directory)
    state = _read_checkpoint(checkpoint_directory)
    assert state["best"] is not None  # The first epoch sets it.
    task.load_state_dict(state["best"])
    task.cpu().eval()
    return state["history"]


def _resolve_device_count(config: TrainingConfig, example_count: int) -> int:
    """Return the number of training processes. Raise `SfumatoError` unless each has a processor and enough examples."""
    gpu_count = torch.cuda.device_count() if get_device() == "cuda" else 0
    device_count = config.devices or max(gpu_count, 1)
    max_device_count = gpu_count or os.cpu_count() or 1
    if device_count > max_device_count:
        processors = "GPUs" if gpu_count else "CPU cores"
        raise SfumatoError(
            f"devices must be at most {max_device_count}, the number of {processors}, got {device_count}."
        )
    min_example_count = MIN_EXAMPLES_PER_DEVICE * device_count
    requirement = f"at least {min_example_count} ({MIN_EXAMPLES_PER_DEVICE} for each device)"
    if config.batch_size < min_example_count:
        raise SfumatoError(f"batch_size must be {requirement}, got {config.batch_size}.")
    if example_count < min_example_count:
        raise SfumatoError(f"The number of training examples must be {requirement}, got {example_count}.")
    return device_count


def _spawn_workers(device_count: int, task: TrainingTask, config: TrainingConfig, checkpoint_directory: Path) -> None:
    """Train in `device_count` processes and wait for them. Re-raise the first `SfumatoError` from any of them."""
    (checkpoint_directory / RENDEZVOUS_FILENAME).unlink(missing_ok=True)
    # PyTorch returns only a traceback, which may come from a worker that failed because its peer exited.
    error_queue: _ErrorQueue = get_context("spawn").SimpleQueue()
    try:
        start_processes(_run_worker, (device_count, task, config, checkpoint_directory, error_queue), device_count)
    except ProcessException as error:
        if error_queue.empty():
            raise
        message, hint = error_queue.get()
        raise SfumatoError(message, hint) from error


def _run_worker(
    rank: int,
    world_size: int,
    task: TrainingTask,
    config: TrainingConfig,
    checkpoint_directory: Path,
    error_queue: _ErrorQueue,
) -> None:
    """Join the process group as `rank`, and train. This is the entry point of a worker process."""
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size), LOCAL_WORLD_SIZE=str(world_size)
    )
    backend = "nccl" if get_device() == "cuda" and torch.distributed.is_nccl_available() else "gloo"
    # A file:// URL would not work, because PyTorch does not decode percent-encoded spaces and accents.
    rendezvous_path = str(checkpoint_directory / RENDEZVOUS_FILENAME)
    store = torch.distributed.FileStore(rendezvous_path, world_size)  # type: ignore[attr-defined]
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
    try:
        # The weights of `task` are in shared memory, so each worker needs a private copy.
        _Trainer(copy.deepcopy(task), config, checkpoint_directory).run()
    except SfumatoError as error:
        error_queue.put((error.message, error.hint))
        raise
    torch.distributed.destroy_process_group()


def _select_mixed_precision() -> str:
    """Return the `mixed_precision` argument of `Accelerator` that the current device supports."""
    if get_device() == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if get_device() == "cpu" and "bf16" in list_cpu_precisions() else "no"


def _read_checkpoint(checkpoint_directory: Path) -> _TrainingState:
    """Load checkpoint.pt, with its tensors on the CPU."""
    return torch.load(checkpoint_directory / CHECKPOINT_FILENAME, map_location="cpu", weights_only=True)


class _Trainer:
    """The training loop of one process.

    All random numbers are derived from the seed and the step, so a resumed run equals an uninterrupted one.
    """

    def __init__(self, task: TrainingTask, config: TrainingConfig, checkpoint_directory: Path) -> None:
        self.task = task
        self.config = config
        self.checkpoint_directory = checkpoint_directory
        self.accelerator = Accelerator(cpu=get_device() == "cpu", mixed_precision=_select_mixed_precision())
        self.steps_per_epoch = max(1, len(task.training_rows) // config.batch_size)
        task.to(self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        trainable_parameters = [parameter for parameter in task.parameters() if parameter.requires_grad]
        optimiser = torch.optim.AdamW(trainable_parameters, config.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
        self.state: _TrainingState = {"step": 0, "sums": {}, "history": [], "best": None}
        if (checkpoint_directory / CHECKPOINT_FILENAME).exists():
            self._restore_checkpoint(optimiser)
        self.model, self.optimiser = self.accelerator.prepare(task, optimiser)
        self.last_checkpoint_time = time.monotonic()

    def run(self) -> None:
        """Train until the last epoch or early stopping, and save a checkpoint after each epoch."""
        history = self.state["history"]
        with torch.random.fork_rng(devices=[]):
            while len(history) < self.config.epochs and self._count_epochs_since_best() < self.config.patience:
                training_metrics = self._train_epoch(len(history))
                validation_metrics = self._compute_validation_metrics()
                record = {"epoch": len(history) + 1, **training_metrics, **validation_metrics}
                history.append(record)
                self._log_status(", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in record.items()))
                if self._count_epochs_since_best() == 0:
                    self.state["best"] = {name: value.cpu().clone() for name, value in self.task.state_dict().items()}
                self._save_checkpoint()
        self.accelerator.wait_for_everyone()
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)

    def _count_epochs_since_best(self) -> int:
        """Return the number of epochs after the last one with the lowest monitored validation metric."""
        scores = [record[f"validation_{self.task.monitored_metric}"] for record in self.state["history"]]
        return int(np.argmin(scores[::-1])) if scores else 0

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        """Run the remaining steps of `epoch`, counted from 0, and return the mean of each metric over all its steps."""
        shuffled_rows = np.random.default_rng([self.config.seed, epoch]).permutation(self.task.training_rows)
        row_batches = np.array_split(shuffled_rows, self.steps_per_epoch)

        def load_step(step: int) -> tuple[int, list[torch.Tensor]]:
            """Return the PyTorch seed and this process's batch for the global step `step`."""
            rng = np.random.default_rng([self.config.seed, step, self.accelerator.process_index, 1])
            torch_seed = int(rng.integers(2**62))
            rows = self._select_shard(row_batches[step % self.steps_per_epoch])
            return torch_seed, self.task.load_batch(rows, rng)

        steps = range(self.state["step"], (epoch + 1) * self.steps_per_epoch)
        loaded_steps = map_in_threads(load_step, steps, WORKER_COUNT, buffer_size=WORKER_COUNT)
        if self.accelerator.is_main_process:
            description = f"Epoch {epoch + 1} of at most {self.config.epochs}"
            loaded_steps = track_progress(loaded_steps, len(steps), description)
        self.model.train()
        for torch_seed, batch in loaded_steps:
            torch.manual_seed(torch_seed)
            self._train_step(batch)
            if time.monotonic() - self.last_checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
        metric_sums = self.state["sums"]
        self.state["sums"] = {}
        return {name: total / self.steps_per_epoch for name, total in metric_sums.items()}

    def _compute_learning_rate(self) -> float:
        """Return the learning rate of the current step, which follows a linear warm-up and then cosine annealing."""
        progress = (self.state["step"] + 0.5) / (self.steps_per_epoch * self.config.epochs)
        warmup_factor = progress / WARMUP_FRACTION
        cosine_factor = (1 + math.cos(math.pi * progress)) / 2
        return self.config.learning_rate * min(warmup_factor, cosine_factor)

    def _train_step(self, batch: list[torch.Tensor]) -> None:
        """Take one optimiser step on `batch`, and add its metrics to the sums of the epoch."""
        learning_rate = self._compute_learning_rate()
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate
        metrics = self.model(*self._move_to_device(batch))
        if not metrics["loss"].isfinite():
            raise SfumatoError("Training diverged.", "Try a lower learning rate.")
        self.accelerator.backward(metrics["loss"])
        self.optimiser.step()
        self.optimiser.zero_grad()
        metric_sums = self.state["sums"]
        for name, value in metrics.items():
            metric_sums[name] = metric_sums.get(name, 0) + value.item()
        self.state["step"] += 1

    @torch.no_grad()
    def _compute_validation_metrics(self) -> dict[str, float]:
        """Return the mean of each metric over the validation examples of all processes."""
        self.task.eval()
        # If there are fewer examples than processes, examples are repeated so that each process has one.
        padded_count = max(len(self.task.validation_rows), self.accelerator.num_processes)
        rows = self._select_shard(np.resize(self.task.validation_rows, padded_count))
        row_batches = np.array_split(rows, math.ceil(len(rows) / self.config.batch_size))
        batches = map_in_threads(
            lambda batch_rows: self.task.load_batch(batch_rows, None), row_batches, WORKER_COUNT, WORKER_COUNT
        )
        metric_sums: Counter[str] = Counter()
        for batch_rows, batch in zip(row_batches, batches, strict=True):
            with self.accelerator.autocast():
                metrics = self.task(*self._move_to_device(batch))
            metric_sums.update({name: len(batch_rows) * value.item() for name, value in metrics.items()})
        local_totals = torch.tensor([len(rows), *metric_sums.values()], device=self.accelerator.device)
        example_count, *totals = self.accelerator.reduce(local_totals)
        return {
            f"validation_{name}": (total / example_count).item()
            for name, total in zip(metric_sums, totals, strict=True)
        }

    def _select_shard(self, rows: Integers) -> Integers:
        """Return the subset of `rows` that this process handles."""
        return rows[self.accelerator.process_index :: self.accelerator.num_processes]

    def _move_to_device(self, batch: list[torch.Tensor]) -> list[torch.Tensor]:
        """Start copying the tensors of `batch` to this process's device, and return the copies."""
        return [tensor.to(self.accelerator.device, non_blocking=True) for tensor in batch]

    def _save_checkpoint(self) -> None:
        """Write checkpoint.pt atomically if this is the main process, and restart the checkpoint interval."""
        if self.accelerator.is_main_process:
            with atomic_write(self.checkpoint_directory / CHECKPOINT_FILENAME) as temporary_path:
                checkpoint = self.state.copy()
                checkpoint["weights"] = self.task.state_dict()
                checkpoint["optimiser"] = self.optimiser.state_dict()
                checkpoint["scaler"] = self.accelerator.scaler.state_dict() if self.accelerator.scaler else None
                torch.save(checkpoint, temporary_path)
        self.last_checkpoint_time = time.monotonic()

    def _restore_checkpoint(self, optimiser: torch.optim.Optimizer) -> None:
        """Restore the progress, the task's weights, `optimiser` and the gradient scaler from checkpoint.pt."""
        self.state = _read_checkpoint(self.checkpoint_directory)
        self.task.load_state_dict(self.state.pop("weights"))
        optimiser.load_state_dict(self.state.pop("optimiser"))
        scaler_state = self.state.pop("scaler", None)
        if scaler_state and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(scaler_state)
        self._log_status(f"Resuming at step {self.state['step']:,}")

    def _log_status(self, message: str) -> None:
        """Log `message`, capitalised, if this is the main process."""
        if self.accelerator.is_main_process:
            log_status(message.capitalize())
