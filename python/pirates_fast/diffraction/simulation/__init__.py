"""Simulated specimens and their patterns."""
