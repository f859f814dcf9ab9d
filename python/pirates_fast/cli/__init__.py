"""The `pirates` command: argument parsing and progress only."""
