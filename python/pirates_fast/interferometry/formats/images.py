"""Stokes images in FITS, with a celestial and STOKES world coordinate system."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from ...common.errors import InputError, require_range
from ...common.units import MAS_PER_DEGREE, in_unit
from ..data.image import StokesImage
from ..data.observation import Target
from ..data.resampling import MAX_SIDE, north_up
from .fits_files import fits_text, from_fits_text, open_fits, write_fits
from .mcfost import is_mcfost, mcfost_views

_MAX_VALUES = 2**28


def image_hdu(image: StokesImage) -> fits.PrimaryHDU:
    """An HDU of the cube in float32, with the star on the reference pixel."""
    hdu = fits.PrimaryHDU(image.stokes.astype(np.float32))
    _describe(hdu.header, image, stokes=True)
    if image.star_diameter_mas is not None:
        hdu.header["STARDIAM"] = image.star_diameter_mas, "[mas] of the star's disc"
    return hdu


def extension_hdu(
    name: str, data: np.ndarray, like: StokesImage, planes: tuple[str, ...] = ()
) -> fits.ImageHDU:
    """Maps on an image's grid, whose third axis is its Stokes axis unless `planes` names others."""
    hdu = fits.ImageHDU(data.astype(np.float32), name=name)
    _describe(hdu.header, like, stokes=not planes)
    hdu.header.update({f"PLANE{number}": plane for number, plane in enumerate(planes, 1)})
    return hdu


def write_image(image: StokesImage, path: Path | str, overwrite: bool = False) -> None:
    """Save it as FITS."""
    write_fits([image_hdu(image)], path, overwrite)


def _describe(header: fits.Header, image: StokesImage, stokes: bool) -> None:
    rows, columns = image.stokes.shape[1:]
    step = image.pixel_mas / MAS_PER_DEGREE
    sky = ("RA---TAN", image.target.ra_deg), ("DEC--TAN", image.target.dec_deg)
    (across, x), (up, y) = sky if image.on_sky else (("INSTR_U", 0.0), ("INSTR_V", 0.0))
    axes = (
        (across, columns // 2 + 1.0, x, -step, "deg"),
        (up, rows // 2 + 1.0, y, step, "deg"),
        ("STOKES", 1.0, 1.0, 1.0, ""),
    )
    for number, axis in enumerate(axes[: 2 + stokes], 1):
        for key, value in zip(("CTYPE", "CRPIX", "CRVAL", "CDELT", "CUNIT"), axis, strict=True):
            header[f"{key}{number}"] = value
    if image.on_sky:
        header["RADESYS"] = "ICRS"
        header["POLCCONV"] = "IAU", "+Q is north-south, +U 45 deg east of north"
    else:
        header["PF_FRAME"] = "INSTRUMENT", "the sky angle is unknown; +Q is along v"
    header["OBJECT"] = fits_text(image.target.name)


def read_image(
    path: Path | str, pixel_mas: float | None = None, view: int | None = None
) -> StokesImage:
    """The first image in a file: I alone, or I, Q, U and an ignored V; turned to have north up.

    `pixel_mas` takes the place of the header's pixel size. Without a WCS, east is left. `view`
    counts from 0 through the inclinations of an MCFOST file, then through its azimuths.
    """
    views = read_views(path, pixel_mas)
    if view is None and len(views) > 1:
        raise InputError(f"{path} holds {len(views)} views; choose --view 0 to {len(views) - 1}")
    require_range("the view", view or 0, 0, len(views) - 1)
    return views[view or 0]


def read_views(path: Path | str, pixel_mas: float | None = None) -> list[StokesImage]:
    """All the views of an MCFOST file, or the one image of any other."""
    with open_fits(path, "a FITS image") as hdus:
        hdu = image_of(hdus)
        require_range("the number of values", np.prod(hdu.shape, dtype=float), 1, _MAX_VALUES)
        require_range("the image's side", max(hdu.shape[-2:]), 1, MAX_SIDE)
        header = hdu.header
        views = mcfost_views(hdu) if is_mcfost(header) else [(_cube(hdu), None)]
        steps, given = pixel_steps_mas(header), in_unit(pixel_mas, "mas", "the pixel size")
        if steps is None and given is None:
            raise InputError("gives no angular pixel size; give one with --pixel")
        place = {str(header.get(f"CTYPE{n}"))[:4]: header.get(f"CRVAL{n}", 0) for n in (1, 2)}
        name = from_fits_text(str(header.get("OBJECT", Path(path).name.split(".")[0])))
        target = Target(name, float(place.get("RA--", 0)), float(place.get("DEC-", 0)))
        stated = float(header.get("STARDIAM", 2 * header.get("STARRAD", 0))) or None
        images = []
        for cube, star_pixels in views:
            matrix, centre = np.eye(2) if steps is None else steps, _centre(header, cube[0])
            stokes, pixel = north_up(np.array(cube, float), matrix, centre)
            pixel = pixel if given is None else given
            diameter = stated if star_pixels is None else star_pixels * pixel
            on_sky = header.get("PF_FRAME") != "INSTRUMENT"
            images.append(StokesImage(stokes, pixel, target, diameter, on_sky))
        return images


def _centre(header: fits.Header, intensity: np.ndarray) -> np.ndarray:
    """The star's pixel: the reference pixel, or n // 2 if that is at least as near the brightest
    part. Headers often put their reference in a corner, or count it from 0."""
    middle, bright = np.array(intensity.shape) // 2, np.argwhere(intensity > intensity.max() / 2)
    stated = np.array([header.get(f"CRPIX{axis}", 0) - 0.5 for axis in (2, 1)], float) // 1
    if not len(bright) or not ((stated >= 0) & (stated < intensity.shape)).all():
        return middle
    misses = [np.hypot(*(bright.mean(0) - place)) for place in (stated, middle)]
    return stated.astype(int) if misses[0] < misses[1] - 0.25 else middle


def image_of(hdus: fits.HDUList) -> fits.ImageHDU:
    hdu = next((h for h in hdus if h.is_image and h.header["NAXIS"] >= 2), None)
    if hdu is None:
        raise InputError("holds no image")
    return hdu


def _cube(hdu: fits.ImageHDU) -> np.ndarray:
    if [n for n in hdu.shape[:-2] if n > 1] not in ([], [3], [4]):
        raise InputError(f"has shape {hdu.shape}, not (n, n), (3, n, n) or (4, n, n)")
    _check_planes(hdu.header)
    stokes = np.array(hdu.data.reshape(-1, *hdu.shape[-2:])[:3], float)
    if hdu.header.get("POLCCONV", "IAU").upper() == "COSMO":
        stokes[2:] *= -1
    return stokes


def _check_planes(header: fits.Header) -> None:
    for axis in range(3, header["NAXIS"] + 1):
        kind = str(header.get(f"CTYPE{axis}", "")).upper()
        step = header.get(f"CDELT{axis}", 1)
        first = header.get(f"CRVAL{axis}", 1) + (1 - header.get(f"CRPIX{axis}", 1)) * step
        if kind == "STOKES" and (first, step) != (1, 1):
            raise InputError("has a STOKES axis that does not run I, Q, U")
        if kind not in ("", "STOKES") and header[f"NAXIS{axis}"] > 1:
            raise InputError(f"has planes of {kind}, not of Stokes I, Q, U")


def pixel_steps_mas(header: fits.Header) -> np.ndarray | None:
    """The matrix from (row, column) to (north, west), if the header gives it in a known unit."""
    from astropy import units, wcs

    if not {"CDELT1", "CD1_1", "CD1_2"} & set(header):
        return None
    kind = str(header.get("CTYPE1", ""))
    if kind.startswith(("GLON", "GLAT", "ELON", "ELAT")):
        raise InputError(f"has {kind} as its first axis; give it equatorial coordinates")
    if not kind.startswith(("RA--", "DEC-")) and "CUNIT1" not in header:
        return None
    world = wcs.WCS(header, naxis=2)
    matrix = world.pixel_scale_matrix * [[unit.to(units.mas)] for unit in world.wcs.cunit]
    north, east = matrix if kind.startswith("DEC-") else matrix[::-1]
    return np.array([north, -east])[:, ::-1]
