"""The `Collection` class, the public interface to a collection on disk."""

from sfumato.collection.collection import Collection

__all__ = ["Collection"]
