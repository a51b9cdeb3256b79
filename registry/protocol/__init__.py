"""The typed requests that a registry accepts, and the table of their routes and handlers."""
