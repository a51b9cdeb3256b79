"""The Flask app, and running it."""
