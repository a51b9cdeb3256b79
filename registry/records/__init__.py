"""The typed records, references and errors that every layer shares."""
