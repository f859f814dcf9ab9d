"""Figures of patterns and of what is made of them."""
