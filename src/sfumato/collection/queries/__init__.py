"""Queries over a collection: similarity and text search, attribution, maps and review lists."""
