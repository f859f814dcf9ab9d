"""Dust grains, clouds, radiative transfer and the probe sets made from them."""

from .grains import Grains
from .rendering import DustyStar, Rendering, render, render_to_noise

__all__ = ["DustyStar", "Grains", "Rendering", "render", "render_to_noise"]
