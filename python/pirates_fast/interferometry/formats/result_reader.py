"""Read a result back."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from astropy.io import fits

from ...common.errors import INTERRUPTED, InputError, require_version
from ..data.observation import PHASE_BLOCKS, Coverage, Observation, Samples
from ..fitting.ensemble import Ensemble
from ..fitting.misfit import Misfit
from ..forward.observables import StokesObservables
from ..result import Result
from .fits_files import open_fits
from .images import read_image
from .results import VERSION


def read_result(path: Path | str) -> Result:
    """What `write_result` stored. The observation lacks its dates, stations and correlations."""
    image = read_image(path)
    with open_fits(path, "a result") as hdus:
        header = hdus[0].header
        if "FIT" not in hdus:
            raise InputError("is an image, but not a result of `pirates reconstruct`")
        require_version(header["PF_REVN"], VERSION)
        table = hdus["FIT"].data
        coverage = replace(_coverage(table), on_sky=image.on_sky)
        values, errors, model = (
            np.array(table[name], float) for name in ("DATA", "ERROR", "MODEL")
        )
        known = errors if header["ERRORS"] == "measured" else None
        forward = StokesObservables(coverage, image.pixel_mas, image.stokes.shape[1:])
        misfit = Misfit(forward, torch.tensor(values), torch.tensor(errors))
        ensemble = None
        if "SAMPLES" in hdus:
            figures = tuple(header[key] for key in ("STARERR", "DUSTERR") if key in header)
            ensemble = Ensemble(np.array(hdus["SAMPLES"].data, np.float32), figures)
        return Result(
            image=image,
            stage1=replace(image, stokes=hdus["STAGE1"].data, star_diameter_mas=None),
            observation=Observation(coverage, values, known, image.target),
            model=model,
            ratio_offsets=json.loads(header.get("OFFSETS", "{}")),
            convention_warning=header.get("CONVWARN"),
            errors=errors,
            near_null=misfit.near_null(torch.tensor(image.stokes).float()).numpy(),
            dust_share=header.get("DUSTFRAC"),
            ensemble=ensemble,
            ewc=header.get("EWC", 0.0),
            steps=header["STEPS"],
            backend=header["BACKEND"],
            device=header["DEVICE"],
            settings={"stage": 2} | json.loads(header["SETTINGS"]),
            interrupted=header.get("FAILURE") == INTERRUPTED,
        )


def _coverage(table: fits.FITS_rec) -> Coverage:
    blocks, uv = {}, np.column_stack([table[name] for name in ("U1", "V1", "U2", "V2")])
    widths = table["BANDWIDTH"] if "BANDWIDTH" in table.names else np.zeros(len(table))
    for name in np.unique(table["BLOCK"]).tolist():
        rows = table["BLOCK"] == name
        legs = uv[rows].reshape(-1, 2, 2) if name in PHASE_BLOCKS else uv[rows, :2]
        blocks[name] = Samples(
            legs, table["WAVELENGTH"][rows], table["ANGLE"][rows], bandwidth=widths[rows]
        )
    return Coverage(blocks)
