"""Named sets of pictures."""

from collections.abc import Iterable

from sfumato.collection.model.locations import PictureReference, resolve_picture_reference
from sfumato.errors import SfumatoError
from sfumato.store.answers import read_sets, write_set
from sfumato.store.database import Database, transaction


def save_picture_set(database: Database, name: str, pictures: Iterable[PictureReference]) -> list[int]:
    """Replace the set `name` with `pictures`, and return the picture ids that it held before."""
    name = name.strip()
    if not name:
        raise SfumatoError("The name of the set is empty.", "Give the set a name.")
    with transaction(database):
        previous_ids = read_sets(database).get(name, [])
        write_set(database, name, [resolve_picture_reference(database, picture)[1] for picture in pictures])
    return previous_ids
