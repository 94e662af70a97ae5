"""Utilities for self-contained reports: Jinja templates, data URLs and the Matplotlib style."""

import base64
import contextlib
import html
import io
import math
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jinja2

from sfumato.arrays import Integers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#a4432b", "#2f6690", "#5b7f3b", "#c08a1e", "#6f4a8e", "#2a8a85", "#b8587f", "#6b5b4b", "#1f2a44", "#9aa04a")
_IMAGE_SUBTYPE_BY_FIRST_BYTE = {b"\xff": "jpeg", b"\x89": "png"}

# Returns a JPEG thumbnail for each of some rows.
ThumbnailReader = Callable[[Integers], list[bytes]]


def render_template(template_name: str, **variables: Any) -> str:
    """Render a file of `reports/templates` with autoescaping.

    Raises:
        jinja2.UndefinedError: If the template uses a variable, attribute or key that does not exist.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sfumato.reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(data_url=encode_data_url, truncate_middle=_truncate_middle, percent=_format_percent)
    return environment.get_template(template_name).render(variables)


def _truncate_middle(text: str) -> str:
    """Shorten `text` to 60 characters with an ellipsis in the middle, since the end of a path identifies it best."""
    return text if len(text) <= 60 else f"{text[:25]}…{text[-34:]}"


def _format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage with one decimal, or "" for NaN."""
    return "" if math.isnan(fraction) else f"{fraction:.1%}"


def wrap_in_iframe(page: str, height: int = 900) -> str:
    """Return a sandboxed iframe of `height` pixels that contains `page`, so that its CSS cannot affect a notebook."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: {height}px; border: 0"></iframe>'


def encode_data_url(image_bytes: bytes) -> str:
    """Return a base64 data URL for a JPEG, PNG or SVG image, whose format is detected from its first byte."""
    subtype = _IMAGE_SUBTYPE_BY_FIRST_BYTE.get(image_bytes[:1], "svg+xml")
    return f"data:image/{subtype};base64,{base64.b64encode(image_bytes).decode()}"


@contextlib.contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches. Render it inside the `with` block, where the style applies."""
    import matplotlib
    from cycler import cycler
    from matplotlib.figure import Figure

    style = {
        # Labels come from catalogues, so a dollar sign must not start a formula.
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "legend.frameon": False,
        "svg.fonttype": "none",
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def render_figure(figure: Figure, image_format: str = "svg") -> bytes:
    """Return `figure` encoded in `image_format`, at 150 dpi."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, dpi=150)
    return buffer.getvalue()
