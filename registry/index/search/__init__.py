"""The query language, from text to SQL, and the results and counts of a search."""
