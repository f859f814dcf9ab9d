"""Random structured scenes, unlike any probe, on which to judge reconstructions."""

import numpy as np

import pirates_fast as pf
from pirates_fast.scattering.shapes import SHAPES, render_dust


def scene(number):
    """Its Stokes image at 750 nm, named for its shape."""
    return scene_and_share(number)[0]


def scene_and_share(number, noise=0.03):
    """That image, and the share of its flux that the dust gives."""
    random = np.random.default_rng([2505, number])
    shape = list(SHAPES)[number % len(SHAPES)]
    settings = pf.SceneSettings(
        star_diameter_mas=random.uniform(16, 38),
        intercepted=random.uniform(0.12, 0.35),
        max_grain_radius=random.choice([0.2e-6, 0.3e-6, 0.3e-6, 0.45e-6, 1e-6]),
        noise=noise,
        seed=number,
    )
    light, target = render_dust(shape, settings), pf.Target(shape)
    image = pf.StokesImage(
        light.stokes()[0], settings.pixel_mas, target, settings.star_diameter_mas
    )
    dust = light.scattered[0, 0].sum()
    return image, float(dust / (dust + light.star.sum()))
