"""Fitting a model of the sky to an observation."""
