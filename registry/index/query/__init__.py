"""The query language: text to a tree, the tree to SQL."""
