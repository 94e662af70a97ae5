"""Parse the artist text of a catalogue into names, roles, attribution qualifiers and life dates."""

from sfumato.catalogue.artists.entries import Artist
from sfumato.catalogue.artists.makers import parse_artist, parse_makers

__all__ = ["Artist", "parse_artist", "parse_makers"]
