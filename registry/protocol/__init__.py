"""What can be asked of a registry: the typed requests, and the table of their routes and handlers."""
