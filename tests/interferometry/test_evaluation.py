import numpy as np
import pytest

import pirates_fast as pf
from pirates_fast.interferometry.data.image import azimuthal


def test_known_errors(scene):
    dust = 2 * np.hypot(*scene.offsets) > 13
    truth = np.array([scene.stokes[0], 0 * scene.stokes[0], 0.04 * scene.stokes[0]])
    scores = pf.evaluate(
        pf.StokesImage(7 * truth * [[[1]], [[1]], [[0.75]]], 2), pf.StokesImage(truth, 2)
    )
    assert scores.polarised_error == pytest.approx(0.25)
    assert scores.polarised_fraction == pytest.approx((0.03, 0.04))
    assert scores.polarised_angle_deg == pytest.approx((45, 45))
    assert scores.mse == pytest.approx((0, 0, 1e-4 * np.mean(truth[0] ** 2)), abs=1e-15)
    assert scores.ssim[:2] == pytest.approx((1, 1))
    assert scores.dust_error is None
    bare = pf.StokesImage(scene.stokes[:1] * ~dust, 2)
    assert pf.evaluate(bare, scene, 22).dust_error == pytest.approx(1, abs=0.01)


def test_grids_may_differ():
    def blob(size, pixel):
        north, west = (np.indices(size) - np.array(size)[:, None, None] // 2) * pixel
        plane = np.exp(-((north - 20) ** 2 + (west + 9) ** 2) / 400)
        return pf.StokesImage(np.array([plane, 0.1 * plane, 0 * plane]), pixel)

    assert pf.evaluate(blob((131, 140), 1.3), blob((80, 80), 2)).polarised_error < 2e-3


def test_scattered_light_is_azimuthal(scene):
    q_phi = azimuthal(scene.stokes)[0]
    assert q_phi.sum() > 0.98 * np.hypot(*scene.stokes[1:]).sum()
    turned = np.zeros((3, 9, 9))
    turned[2, 7, 4] = -1  # north of the star, turned 45° east from the azimuthal
    assert azimuthal(turned)[:, 7, 4] == pytest.approx([0, 1])
