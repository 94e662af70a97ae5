"""Classification of an object's kind and tradition, which determine whether a style applies to it."""
