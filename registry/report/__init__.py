"""A diff or a check, told for people: one story, which the terminal, Markdown and HTML all print."""
