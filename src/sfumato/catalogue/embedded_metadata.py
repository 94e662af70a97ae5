"""Extract a work's fields from the metadata of its picture file, most of which describes the photograph instead."""

import re
from pathlib import Path

from sfumato.catalogue import vocabulary
from sfumato.catalogue.dates import FIRST_DIGITAL_YEAR
from sfumato.catalogue.table import fold_text, format_cell
from sfumato.pictures.metadata import MetadataFields, read_metadata

MAX_TEXT_LENGTH = 2000
# A title that a device or a program wrote, once folded: "dsc_0042", "untitled-1", "a.tif", "olympus digital camera".
_GENERATED_TITLE = re.compile(r"[a-z_]{0,6}[-_ ]?\d[\d_. -]*|untitled-\d+|.*\.(?:jpe?g|tiff?|png|psd)|.*digital camera")
# A word that marks a credit as the photographer's, such as "Imaging" or "Museum".
_PHOTOGRAPHER_CREDIT = re.compile(vocabulary.build_pattern("name_words", "imaging"), re.I)


def extract_embedded_fields(path: Path) -> dict[str, str]:
    """Return the title, artist, date and style by role, omitting those that the file does not give for the work."""
    metadata = read_metadata(path)
    title = _find_general_title(metadata, path)
    artwork_date = _format_iptc_date(_get_text(metadata, "artwork:AODateCreated"))
    fields = {
        "title": _get_text(metadata, "artwork:AOTitle"),
        "artist": _get_text(metadata, "artwork:AOCreator"),
        "date": _get_text(metadata, "artwork:AOCircaDateCreated") or artwork_date,
        "style": _get_text(metadata, "artwork:AOStylePeriod"),
    }
    if any(fields.values()):
        # If IPTC's artwork fields are present, the general creator and date are those of the photograph.
        fields["title"] = fields["title"] or title
    else:
        fields = _extract_general_fields(metadata, title)
    return {role: value for role, value in fields.items() if value}


def _get_text(metadata: MetadataFields, *names: str) -> str:
    """Return the text of the first of `names` that `metadata` has, or ""."""
    return next((format_cell(metadata[name])[:MAX_TEXT_LENGTH] for name in names if name in metadata), "")


def _find_general_title(metadata: MetadataFields, path: Path) -> str:
    """Return the title or the headline, skipping one that is the file's stem or was generated."""
    for name in ("dc:title", "photoshop:Headline"):
        title = _get_text(metadata, name)
        if title != path.stem and not _GENERATED_TITLE.fullmatch(fold_text(title)):
            return title
    return ""


def _extract_general_fields(metadata: MetadataFields, title: str) -> dict[str, str]:
    """Return `title`, and the general creator and date, with "" for those that describe the photograph."""
    date = _format_iptc_date(_get_text(metadata, "photoshop:DateCreated", "dc:date"))
    if _is_capture_date(date, metadata):
        date = ""
    creator = _get_text(metadata, "dc:creator")
    holds_copyright = bool(creator) and fold_text(creator) in fold_text(_get_text(metadata, "dc:rights"))
    is_camera_owner = not date and holds_copyright and "exif:Make" in metadata
    credit = f"{creator} {_get_text(metadata, 'photoshop:AuthorsPosition')}"
    is_photographer = is_camera_owner or _PHOTOGRAPHER_CREDIT.search(credit)
    # A camera writes its owner's name into every file, so the creator counts only if someone described the work.
    artist = creator if (title or date) and not is_photographer else ""
    return {"title": title, "artist": artist, "date": date}


def _format_iptc_date(text: str) -> str:
    """Return an IPTC date in ISO form, without an unknown month or day: "16580000" gives "1658"."""
    iso_date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    return re.sub(r"(?:-00)+$", "", iso_date)


def _is_capture_date(date: str, metadata: MetadataFields) -> bool:
    """Return whether `date` is recent, and either names a day or is in the year in which the file was created."""
    year_match = re.match(r"\d{4}", date)
    if not year_match or int(year_match[0]) < FIRST_DIGITAL_YEAR:
        return False
    capture_years = [
        value[:4] for name in ("exif:DateTimeOriginal", "xmp:CreateDate") for value in metadata.get(name, ())
    ]
    return len(date) >= len("2019-05-14") or year_match[0] in capture_years
