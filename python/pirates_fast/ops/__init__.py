"""Wrappers of the native kernels, each differentiable one beside its pure-torch twin."""
