"""PIRATES: Stokes images from interferometric observations."""
