import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pirates_fast as pf

G18 = pf.mask_coverage("g18", 750e-9)


def test_errors_cover_the_truth_and_the_ring_is_significant(scene):
    result = pf.reconstruct(pf.observe(scene, G18, pf.PaperNoise()), samples=16)
    members, truth = (
        gaussian_filter(x, 1.27, axes=(-2, -1)) for x in (result.ensemble.stokes, scene.stokes)
    )
    dust = truth[0] * (2 * np.hypot(*scene.offsets) > 21)
    within = abs(members.mean(0) - truth) < 2 * members.std(0, ddof=1)
    assert 0.8 < within[:, dust > 0.1 * dust.max()].mean() < 0.999
    assert result.ensemble.significance[1].flat[np.hypot(*truth[1:]).argmax()] > 3
    assert np.mean(result.ensemble.significance[1][dust < 1e-3 * dust.max()] > 3) < 0.02
    assert result.star_diameter_mas == pytest.approx(22, abs=3 * result.star_diameter_error_mas)
    outside = scene.stokes[0][2 * np.hypot(*scene.offsets) > 17].sum()
    assert result.dust_share == pytest.approx(outside, rel=0.1)


def test_a_bare_star_has_no_dust_and_no_feature(scene):
    radius = 2 * np.hypot(*scene.offsets)
    star = gaussian_filter(1.0 * (radius < 12), 0.64)
    seen = pf.observe(pf.StokesImage(np.array([star, 0 * star, 0 * star]), 2), G18, pf.OnSkyNoise())
    result = pf.reconstruct(seen, samples=8)
    assert result.dust_share == 0
    assert abs(result.ensemble.stokes[..., radius > 22]).max() < 1e-6
