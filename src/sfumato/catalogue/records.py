"""Group the rows of a table into one record for each work, with the names of all its pictures."""

from collections import defaultdict

from sfumato.catalogue.fields import FieldExtractor
from sfumato.catalogue.headers import is_header_in_category, tokenize_header
from sfumato.catalogue.joining import is_side_column, split_file_names
from sfumato.catalogue.roles import Roles, get_assigned_columns
from sfumato.catalogue.table import Record, Table

# Up to this many pictures with no maker or date of their own are views of one work, not leaves of an album.
MAX_PICTURES_PER_WORK = 8


def build_records(table: Table, roles: Roles) -> list[Record]:
    """Return one record for each work in `table`, in row order. Rows that describe one work are merged."""
    extract_fields = FieldExtractor(roles)
    file_columns = get_assigned_columns("file", roles)
    side_columns = [column for column in file_columns if is_side_column(column)]
    records = []
    for line_number, row in zip(table.line_numbers, table.rows, strict=True):
        file_names = "\n".join(row[column] for column in file_columns if row.get(column))
        if table.picture_labels:
            names = split_file_names(file_names)
            labels = {name: table.picture_labels[name] for name in names if name in table.picture_labels}
        else:
            labels = {name: column for column in side_columns for name in split_file_names(row.get(column, ""))}
        records.append(Record(line_number, row, extract_fields(row), file_names, labels))
    if "id" in roles and "parent" in roles:
        records = _merge_child_records(records, roles)
    if "id" in roles:
        records = _merge_repeated_records(records, roles)
    return records


def is_verso_label(label: str) -> bool:
    """Return whether a picture's `label` names the back of a work.

    "Back" and "f. 3 verso, raking light" do. "Back of a Woman" and "recto and verso" do not.
    """
    if is_header_in_category(label, "back"):
        return True
    side_words = [word for word in tokenize_header(label) if is_header_in_category(word, "side")]
    return len(side_words) == 1 and is_header_in_category(side_words[0], "back") and side_words[0] != "back"


def _merge_child_records(records: list[Record], roles: Roles) -> list[Record]:
    """Resolve the parent column, for one level of nesting.

    Children that are views of their parent are merged into it. Other children are works of their own and inherit the
    parent's fields; the parent is then dropped unless it has a picture.
    """
    id_column = roles["id"]
    parent_column = roles["parent"]
    records_by_id = {record.cells[id_column]: record for record in records if id_column in record.cells}
    children_by_parent_id: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        parent = records_by_id.get(record.cells.get(parent_column, ""))
        if parent and parent is not record and parent.cells.get(parent_column) not in records_by_id:
            children_by_parent_id[parent.cells[id_column]].append(record)

    dropped_lines: set[int] = set()
    for parent_id, children in children_by_parent_id.items():
        parent = records_by_id[parent_id]
        if len(children) <= MAX_PICTURES_PER_WORK and not any(_is_separate_work(child, parent) for child in children):
            for child in children:
                child.picture_labels |= dict.fromkeys(split_file_names(child.file_names), child.fields.get("title", ""))
            _merge_records(parent, children, roles)
            dropped_lines.update(child.line_number for child in children)
        else:
            for child in children:
                child.fields = parent.fields | child.fields
            if not parent.file_names:
                dropped_lines.add(parent.line_number)
    return [record for record in records if record.line_number not in dropped_lines]


def _is_separate_work(child: Record, parent: Record) -> bool:
    """Return whether `child` has an artist or a date that differs from that of `parent`."""
    return any(child.fields.get(role) not in (None, parent.fields.get(role)) for role in ("artist", "date"))


def _merge_repeated_records(records: list[Record], roles: Roles) -> list[Record]:
    """Merge records with the same id, title and date, which databases export for each picture or maker of a work."""
    groups: dict[tuple[object, ...], list[Record]] = defaultdict(list)
    for record in records:
        record_id = record.cells.get(roles["id"], "")
        title = record.fields.get("title")
        # An id without a digit, such as "n/a", identifies nothing.
        if title and any(map(str.isdigit, record_id)):
            groups[record_id, title, record.fields.get("date")].append(record)
        else:
            groups[(record.line_number,)].append(record)

    merged_records = []
    for group in groups.values():
        first, *repeats = group
        makers = dict.fromkeys(record.fields.get("artist", "") for record in group)
        has_row_per_maker = "role" in roles and all(repeat.file_names == first.file_names for repeat in repeats)
        has_row_per_picture = len(makers) == 1 and len({record.file_names for record in group}) == len(group)
        if 1 < len(group) <= MAX_PICTURES_PER_WORK and (has_row_per_maker or has_row_per_picture):
            if any(makers):
                first.fields["artist"] = "; ".join(maker for maker in makers if maker)
            _merge_records(first, repeats, roles)
            merged_records.append(first)
        else:
            merged_records.extend(group)
    return sorted(merged_records, key=lambda record: record.line_number)


def _merge_records(target: Record, sources: list[Record], roles: Roles) -> None:
    """Merge `sources` into `target` in place. A column without a role keeps every distinct value, joined by "|"."""
    records = [target, *sources]
    role_columns = set(roles.values())
    other_columns = dict.fromkeys(column for record in records for column in record.cells if column not in role_columns)
    merged_cells = dict(target.cells)
    for column in other_columns:
        values = (record.cells[column] for record in records if record.cells.get(column))
        merged_cells[column] = "|".join(dict.fromkeys(values))
    target.file_names = "\n".join(dict.fromkeys(record.file_names for record in records if record.file_names))
    if target.file_names and "file" in roles:
        merged_cells[roles["file"]] = target.file_names
    target.cells = merged_cells
    for source in sources:
        target.fields = source.fields | target.fields
        target.picture_labels |= source.picture_labels
