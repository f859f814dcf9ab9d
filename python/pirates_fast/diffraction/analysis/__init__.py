"""Geometry, and what is measured on an object."""
