"""The user's side of push and pull: find, cut and send; receive, cache and place."""
