"""Figures of observations and results."""
