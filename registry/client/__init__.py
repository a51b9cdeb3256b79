"""The HTTP client for a registry behind a server."""
