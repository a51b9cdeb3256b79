"""The `registry` command: a module for each command or group, and rendering. No logic."""
