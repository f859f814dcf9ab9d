"""MiRA 1.1, as Debian's yorick-mira has it. Its faster transforms do not load there."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

IS_INSTALLED = bool(shutil.which("ymira"))


def image(data, pixel_mas, size, regulariser):
    """A grey image of unit flux from an OIFITS file, grown from a point at the centre."""
    from astropy.io import fits

    options = f"-pixelsize={pixel_mas}mas -dim={size} -regul={regulariser} -initial=Dirac"
    options += " -xform=exact -normalization=1 -min=0 -bootstrap=1 -recenter -maxiter=300 -quiet"
    with tempfile.TemporaryDirectory() as folder:
        given, output = Path(folder, "data.fits"), Path(folder, "image.fits")
        with fits.open(data) as tables:
            for table in tables[1:]:
                table.header["OI_REVN"] = 1  # the only revision that it reads
                if table.name == "OI_T3" and np.isnan(table.data["T3AMP"]).all():
                    table.data["T3AMP"], table.data["T3AMPERR"] = 0.5, 1  # it cannot do without
            tables.writeto(given)
        subprocess.run(["ymira", *options.split(), given, output], check=True, capture_output=True)
        return fits.getdata(output).astype(float)
