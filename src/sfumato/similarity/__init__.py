"""Embedding spaces in which distance measures similarity, and the search and attribution that are built on them."""
