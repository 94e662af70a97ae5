"""Match the file names in a catalogue to picture files. Ambiguous names are reported, never guessed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from sfumato.catalogue import vocabulary
from sfumato.catalogue.headers import find_role_columns, is_header_in_category, tokenize_header
from sfumato.catalogue.table import Table
from sfumato.errors import SfumatoError
from sfumato.hints import Hint
from sfumato.pictures.discovery import PICTURE_SUFFIXES, is_url

SAMPLE_ROW_COUNT = 2000

_PICTURE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, PICTURE_SUFFIXES))})$")
# A semicolon, a bar, a newline, or a comma after a suffix: "a.jpg, b.tiff" is two names, and "Hals, F.jpg" is one.
_FILE_NAME_SEPARATOR = re.compile(r"[;|\n]|(?<=\.\w\w\w),|(?<=\.\w\w\w\w),")
# A URL may contain those characters, so they separate only before the next scheme: "http://a/1,2; http://b".
_URL_SEPARATOR = re.compile(r"(?<![;|,\s])[;|,\s]++(?=https?://)")
# Zeros that start a number, as in "scan_007", but not after a point: accession numbers 1999.1 and 1999.01 may differ.
_LEADING_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)")
_MASTER_SUFFIXES = (".tif", ".tiff", ".ptif", ".btf", ".jp2", ".jpx", ".jpf", ".j2k")
# A directory for one format of a picture, such as "masters" or "web".
_VERSION_DIRECTORY = re.compile(vocabulary.build_pattern("header_words", "version"), re.I)
# A stem that more files share is not searched for versions.
_MAX_FILES_PER_STEM = 19


def _normalize_stem(name: str) -> str:
    """Return `name` case-folded, with single spaces and without a picture suffix."""
    return _PICTURE_SUFFIX.sub("", " ".join(name.casefold().split()))


def _strip_leading_zeros(name: str) -> str:
    """Return the normalized stem of `name` without the leading zeros of its numbers."""
    return _LEADING_ZEROS.sub("", _normalize_stem(name))


# From strict to loose, starting with the unchanged name. The first under which any file matches is used.
_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, str.casefold, _normalize_stem, _strip_leading_zeros)
_STEM_LEVEL = _NORMALIZERS.index(_normalize_stem)


def _split_path(path: str) -> list[str]:
    """Return the NFC-normalized components of a Windows or POSIX path, without "." and ".."."""
    return [part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", path)) if part.strip(".")]


@dataclass(frozen=True)
class FileMatch:
    """The files that one cell names.

    Attributes:
        paths: The matching paths.
        problem: Why some name was not matched, as a predicate such as "matches no picture", or None.
        normalization_level: 0 for an exact match, and higher for a looser one. Of two rows that match one file, the
            row with the lower level is joined to it.
        has_missing_file: Whether some name in the cell matches no file at all.
    """

    paths: tuple[str, ...] = ()
    problem: str | None = None
    normalization_level: int = 0
    has_missing_file: bool = False


class FileIndex:
    """An index of paths and URLs by file name. If a name matches several, those in `preferred_paths` are chosen."""

    def __init__(self, paths: Iterable[str], preferred_paths: Container[str] = ()) -> None:
        paths = sorted(paths)
        self._preferred_paths = preferred_paths
        self._urls = set(filter(is_url, paths))
        self._parts_by_path = {path: _split_path(path) for path in paths if path not in self._urls}
        # Both indexes have one dict for each normalizer.
        self._paths_by_name: list[dict[str, list[str]]] = [defaultdict(list) for _ in _NORMALIZERS]
        # The second includes the parent directory, because archives reuse one name in thousands of directories.
        self._paths_by_parent: list[dict[tuple[str, str], list[str]]] = [defaultdict(list) for _ in _NORMALIZERS]
        for path, parts in self._parts_by_path.items():
            parent_name = parts[-2].casefold() if len(parts) > 1 else ""
            for level, normalize in enumerate(_NORMALIZERS):
                name = normalize(parts[-1])
                self._paths_by_name[level][name].append(path)
                self._paths_by_parent[level][parent_name, name].append(path)
        self._parent_names = {parent_name for parent_name, _ in self._paths_by_parent[0]}

    def match_cell(self, cell: str) -> FileMatch:
        """Return the files that `cell` names. It holds one name, or several that `split_file_names` separates."""
        if not cell:
            return FileMatch(problem="names no file")
        unsplit_match = self._match_name(cell)
        names = split_file_names(cell)
        # A separator may be part of a file name. With a slash, though, only the last of several paths has matched.
        if len(names) < 2 or (unsplit_match.paths and not re.search(r"[\\/]", cell)):
            return unsplit_match
        matches = [self._match_name(name) for name in names]
        problems = [f"{name} {match.problem}" for name, match in zip(names, matches, strict=True) if match.problem]
        return FileMatch(
            paths=tuple(dict.fromkeys(path for match in matches for path in match.paths)),
            problem="; ".join(problems) or None,
            normalization_level=max(match.normalization_level for match in matches),
            has_missing_file=any(match.has_missing_file for match in matches),
        )

    def find_versions(self, path: str) -> list[str]:
        """Return the master file and derivatives that include `path`, or [] if it is not one of such a set."""
        parts = self._parts_by_path.get(path)
        if not parts:
            return []
        same_stem_paths = self._paths_by_name[_STEM_LEVEL][_normalize_stem(parts[-1])]
        if not 1 < len(same_stem_paths) <= _MAX_FILES_PER_STEM:
            return []
        base_directories = self._get_base_directories(path)
        siblings = [other for other in same_stem_paths if self._get_base_directories(other) == base_directories]
        return siblings if self._are_versions(siblings) else []

    def _get_base_directories(self, path: str) -> list[str]:
        """Return the directory names in `path`, except those that only name a version, such as "masters"."""
        return [name for name in self._parts_by_path[path][:-1] if not _VERSION_DIRECTORY.fullmatch(name)]

    def _are_versions(self, paths: list[str]) -> bool:
        """Return whether `paths` include a master format, and share their stem and their base directories."""
        has_master = any(path.lower().endswith(_MASTER_SUFFIXES) for path in paths)
        stems = {_normalize_stem(self._parts_by_path[path][-1]) for path in paths}
        if not has_master or len(stems) != 1:
            return False
        base_directories = self._get_base_directories(paths[0])
        return all(self._get_base_directories(path) == base_directories for path in paths)

    def _match_name(self, name: str) -> FileMatch:
        """Match one path or URL by its parent directory and file name, or else by its file name alone."""
        if name in self._urls:
            return FileMatch((name,))
        if is_url(name) or name.startswith("file:"):
            name = unquote(name.partition("?")[0])
        *directories, file_name = _split_path(name) or [""]
        directories = [directory.casefold() for directory in directories]
        if directories:
            for level, normalize in enumerate(_NORMALIZERS):
                if paths := self._paths_by_parent[level].get((directories[-1], normalize(file_name))):
                    return self._resolve_candidates(self._filter_by_ancestors(paths, directories), level)
        # A match that ignores the given directory ranks below every match that respects it.
        level_offset = len(_NORMALIZERS) if directories else 0
        for level, normalize in enumerate(_NORMALIZERS):
            paths = self._paths_by_name[level].get(normalize(file_name), [])
            # If the given directory is in the index, a file outside it is a different file.
            if directories and directories[-1] in self._parent_names:
                paths = [path for path in paths if directories[-1] in map(str.casefold, self._parts_by_path[path])]
            if paths:
                return self._resolve_candidates(paths, level + level_offset)
        return FileMatch(problem="matches no picture", has_missing_file=True)

    def _filter_by_ancestors(self, paths: list[str], directories: list[str]) -> list[str]:
        """Return those of `paths` that share the longest run of trailing directories with `directories`."""
        for depth, directory in enumerate(reversed(directories), 2):
            matching_paths = [path for path in paths if self._parts_by_path[path][-depth:][0].casefold() == directory]
            if not matching_paths:
                break
            paths = matching_paths
        return paths

    def _resolve_candidates(self, paths: list[str], normalization_level: int) -> FileMatch:
        """Return a match if `paths` are one file or versions of one picture, and otherwise report the ambiguity."""
        paths = [path for path in paths if path in self._preferred_paths] or paths
        if len(paths) == 1 or self._are_versions(paths):
            return FileMatch(tuple(paths), None, normalization_level)
        first, second = paths[:2]
        share_directory = self._parts_by_path[first][:-1] == self._parts_by_path[second][:-1]
        advice = "name it in full" if share_directory else "name its folder"
        return FileMatch(problem=f"could be any of {len(paths)} files, such as {first} or {second}; {advice}")


def split_file_names(cell: str) -> list[str]:
    """Return the file names or URLs in `cell`, which semicolons, bars, newlines or commas separate."""
    separator = _URL_SEPARATOR if is_url(cell) else _FILE_NAME_SEPARATOR
    names = (name.strip() for name in separator.split(cell))
    return [name for name in names if name]


def match_rows_to_files(cells: Sequence[str], rows: Sequence[object], file_index: FileIndex) -> list[FileMatch]:
    """Return the files of each row, including any versions of them that no row names.

    Args:
        cells: The file names of each row.
        rows: The content of each row, which is only compared for equality. If rows that differ match one file equally
            well, none of them is joined to it.
        file_index: The available files.
    """
    matches = [file_index.match_cell(cell) for cell in cells]
    row_indices_by_path: dict[str, list[int]] = defaultdict(list)
    for row_index, match in enumerate(matches):
        for path in match.paths:
            row_indices_by_path[path].append(row_index)
    for path, row_indices in row_indices_by_path.items():
        if len(row_indices) > 1:
            _resolve_conflict(path, row_indices, rows, matches)
    for row_index, match in enumerate(matches):
        versions = (version for path in match.paths for version in file_index.find_versions(path))
        unmatched_versions = [version for version in versions if version not in row_indices_by_path]
        if unmatched_versions:
            matches[row_index] = replace(match, paths=tuple(dict.fromkeys([*match.paths, *unmatched_versions])))
    return matches


def _resolve_conflict(path: str, row_indices: list[int], rows: Sequence[object], matches: list[FileMatch]) -> None:
    """Remove `path` from `matches` at `row_indices`, except for the best-matching rows if those are all equal."""
    best_level = min(matches[index].normalization_level for index in row_indices)
    best_indices = [index for index in row_indices if matches[index].normalization_level == best_level]
    rejected_indices = set(row_indices)
    if all(rows[index] == rows[best_indices[0]] for index in best_indices):
        rejected_indices -= set(best_indices)
    problem = f"is one of {len(row_indices)} rows that name {path}; keep one"
    for index in rejected_indices:
        remaining_paths = tuple(other for other in matches[index].paths if other != path)
        matches[index] = FileMatch(remaining_paths, problem, matches[index].normalization_level)


def choose_file_column(table: Table, file_index: FileIndex) -> str | None:
    """Return the column that names the most pictures, preferring one with a file header, or None if there is none.

    Raises:
        SfumatoError: Two columns without a file header name different pictures about equally often.
    """
    step = 1 + len(table.rows) // SAMPLE_ROW_COUNT
    sampled_paths = {
        column: [file_index.match_cell(cell).paths for cell in table.get_column(column)[::step]]
        for column in table.columns
    }
    match_counts = {column: len(set(paths) - {()}) for column, paths in sampled_paths.items()}
    file_columns = find_role_columns("file", table.columns)

    # The URL of a record's web page often ends in its id, and then the id column is the better choice.
    id_columns = [column for column in find_role_columns("id", table.columns) if not _has_urls(table, column)]
    max_id_count = max((match_counts[column] for column in id_columns), default=0)
    for column in match_counts:
        if 0 < match_counts[column] <= max_id_count and column not in file_columns and _has_urls(table, column):
            match_counts[column] = 0
    if any(match_counts[column] for column in file_columns):
        return max(file_columns, key=match_counts.__getitem__)

    matching_columns = [column for column, count in match_counts.items() if count]
    local_file_columns = [column for column in file_columns if _has_file_names(table, column)]
    candidates = [column for column in matching_columns if not _is_numeric_column(table, column)]
    # Row numbers can match numbered files, so a numeric column never overrides one with a file header.
    if not candidates and not local_file_columns:
        matching_id_columns = find_role_columns("id", matching_columns)
        candidates = [column for column in matching_columns if column in matching_id_columns] or matching_columns
    if not candidates:
        url_columns = [column for column in file_columns if _has_urls(table, column)]
        return next(iter(local_file_columns + url_columns + file_columns), None)

    best_column = max(candidates, key=match_counts.__getitem__)
    for column in candidates:
        path_pairs = zip(sampled_paths[best_column], sampled_paths[column], strict=True)
        disagrees = any(best_paths and paths and best_paths != paths for best_paths, paths in path_pairs)
        if disagrees and 2 * match_counts[column] > match_counts[best_column]:
            raise SfumatoError(
                f"{table.source}: both {best_column!r} and {column!r} could name the pictures.",
                Hint(
                    cli="Choose with --file-column.",
                    python='Choose with columns={"file": ...}.',
                    app="Choose the File column.",
                ),
            )
    return best_column


def _has_urls(table: Table, column: str) -> bool:
    """Return whether any cell of `column` is a URL."""
    return any(map(is_url, table.get_column(column)))


def _has_file_names(table: Table, column: str) -> bool:
    """Return whether any cell of `column` has a digit or a suffix and is not a URL. The flag "yes" has neither."""
    return any(not is_url(cell) and re.search(r"\d|\.\w", cell) for cell in table.get_column(column))


def _is_numeric_column(table: Table, column: str) -> bool:
    """Return whether every non-empty cell of `column` consists of digits."""
    return all(cell.isdigit() for cell in table.get_column(column) if cell)


def find_additional_file_columns(table: Table, primary_column: str, file_index: FileIndex) -> list[str]:
    """Return other columns of each work's pictures, such as "Verso" after "Recto" or "Image 2" after "Image 1"."""
    candidates = [
        column
        for column in find_role_columns("file", table.columns)
        if column != primary_column and any(table.get_column(column))
    ]
    additional_columns = [
        column
        for column in candidates
        if tokenize_header(column) == tokenize_header(primary_column)
        or (is_side_column(column) and is_side_column(primary_column))
    ]
    candidates = [
        column for column in candidates if column not in additional_columns and _has_file_names(table, column)
    ]
    if not candidates:
        return additional_columns
    primary_paths = {path for cell in table.get_column(primary_column) for path in file_index.match_cell(cell).paths}
    for column in candidates:
        cells = [cell for cell in table.get_column(column) if cell][:SAMPLE_ROW_COUNT]
        paths = {path for cell in cells if not is_url(cell) for path in file_index.match_cell(cell).paths}
        # A column that names pictures of the primary column duplicates it, or refers to other works.
        if paths and paths.isdisjoint(primary_paths):
            additional_columns.append(column)
    return additional_columns


def is_side_column(column: str) -> bool:
    """Return whether the header names one side of a work, as "Recto" and "Back image" do."""
    return any(is_header_in_category(word, "side") for word in tokenize_header(column))
