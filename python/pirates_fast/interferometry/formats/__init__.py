"""Readers and writers. Nothing outside this package knows a file format."""
