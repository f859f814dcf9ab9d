"""The sky that each kind of prior draws."""

from ...common.errors import InputError
from .environment import Environment
from .paper_image import PaperImage
from .paper_network import PaperNetwork
from .prior import Prior
from .sky import Sky
from .star import Star


def sky_of(prior: Prior, star_diameter_mas: float | None) -> Sky:
    """A star in the compact network's dust, or the paper's network's whole image."""
    if not isinstance(prior.network, PaperNetwork):
        return Sky(Star(star_diameter_mas), Environment(prior))
    if star_diameter_mas is not None:
        raise InputError("the paper's network has no separate star to give a diameter to")
    return Sky(PaperImage(prior))
