"""Atomic writes, with the rename failures of Windows injected."""

import os

import pytest

from sfumato import SfumatoError
from sfumato.store import atomic_writes
from sfumato.store.atomic_writes import atomic_write


@pytest.fixture
def inject_rename_errors(monkeypatch):
    """Return a function that makes the renames with the given 1-based call numbers fail, as a virus scanner does."""
    monkeypatch.setattr(atomic_writes, "RENAME_RETRY_DELAYS_SECONDS", (0, 0))
    real_replace = os.replace

    def inject_rename_errors(*call_numbers):
        calls = []

        def replace_or_fail(source, target):
            calls.append(source)
            if len(calls) in call_numbers:
                raise PermissionError(13, "Access is denied")
            real_replace(source, target)

        monkeypatch.setattr(os, "replace", replace_or_fail)

    return inject_rename_errors


@pytest.fixture
def model_directory(tmp_path):
    write_model(tmp_path / "model", "old")
    return tmp_path / "model"


def write_model(directory, text):
    with atomic_write(directory) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "weights").write_text(text)


def test_temporary_directory_has_default_permissions(tmp_path):
    """On Windows, a file would inherit a private directory's permissions and keep them when it is moved."""
    reference_directory = tmp_path / "reference"
    reference_directory.mkdir()
    with atomic_write(tmp_path / "model") as temporary_path:
        assert temporary_path.parent.stat().st_mode == reference_directory.stat().st_mode
        temporary_path.mkdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "reference"]


@pytest.mark.parametrize("failing_calls", [(1,), (2,), (1, 2, 4, 5)])
def test_failed_rename_is_retried(model_directory, inject_rename_errors, failing_calls):
    inject_rename_errors(*failing_calls)
    write_model(model_directory, "new")
    assert (model_directory / "weights").read_text() == "new"
    assert list(model_directory.parent.iterdir()) == [model_directory]


@pytest.mark.parametrize(
    "failing_calls", [(1, 2, 3), (2, 3, 4)], ids=["moving the old directory", "moving the new directory"]
)
def test_previous_directory_is_restored_when_retries_are_exhausted(
    model_directory, inject_rename_errors, failing_calls
):
    inject_rename_errors(*failing_calls)
    with pytest.raises(SfumatoError, match="Access is denied"):
        write_model(model_directory, "new")
    assert (model_directory / "weights").read_text() == "old"
    assert list(model_directory.parent.iterdir()) == [model_directory]


def test_previous_directory_survives_a_failed_rollback(model_directory, inject_rename_errors):
    inject_rename_errors(*range(2, 10))
    with pytest.raises(SfumatoError) as exception_info:
        write_model(model_directory, "new")
    [weights] = model_directory.parent.rglob("weights")
    assert weights.read_text() == "old"
    assert str(weights.parent) in str(exception_info.value)


def test_previous_file_is_unchanged_when_retries_are_exhausted(tmp_path, inject_rename_errors):
    path = tmp_path / "works.csv"
    path.write_text("old")
    inject_rename_errors(1, 2, 3)
    with pytest.raises(SfumatoError, match="Close it in other programs"), atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
    assert path.read_text() == "old"
