"""Timing, counting and scoring; and the parts of benchmarks/speed.py."""
