"""Observations, images and masks."""
