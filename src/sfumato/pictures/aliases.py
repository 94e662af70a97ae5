"""Detect paths that reach one file: through a symlink, or in another letter case or Unicode normalisation form."""

import functools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# Paths stay strings here, because constructing a `Path` for each of a million files takes seconds.
# ruff: noqa: PTH114, PTH118, PTH121


def fold_name(name: str) -> str:
    """Return the form in which a case-insensitive, normalisation-insensitive filesystem compares `name`."""
    return unicodedata.normalize("NFD", name).casefold()


def is_same_file(first: str, second: str) -> bool:
    """Return whether both paths exist and reach the same file or directory."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def find_aliases(paths: Iterable[str], known_paths: Iterable[str]) -> dict[str, str]:
    """Map each of `paths` that reaches the same file as one of `known_paths`, or of the other `paths`, to that path.

    All paths are absolute. Among `paths`, one without symlinks is preferred, and otherwise the first. Hard links are
    separate files, like copies, because either can be deleted or replaced without the other.
    """
    resolve_directory = functools.cache(os.path.realpath)

    def resolve_path(path: str) -> str:
        if os.path.islink(path):
            return os.path.realpath(path)
        directory, name = os.path.split(path)
        return os.path.join(resolve_directory(directory), name)

    paths_by_key: dict[str, list[str]] = defaultdict(list)
    for path in known_paths:
        paths_by_key[fold_name(resolve_path(path))].append(path)

    real_paths = {path: resolve_path(path) for path in paths}
    aliases = {}
    for path in sorted(real_paths, key=lambda path: real_paths[path] != path):
        candidates = paths_by_key[fold_name(real_paths[path])]
        # On a case-sensitive filesystem, paths with equal keys can still be different files.
        match = next((candidate for candidate in candidates if is_same_file(candidate, path)), None)
        if match is None:
            candidates.append(path)
        else:
            aliases[path] = match
    return aliases
