"""Errors, files, devices and progress: what every other package uses."""
