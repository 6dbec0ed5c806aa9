"""One module a study: its design as a table of settings, and functions from songs to tables."""
