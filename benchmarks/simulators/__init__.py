"""Skies, samples and instruments that share no code with the fits, for benchmarks and tests."""
