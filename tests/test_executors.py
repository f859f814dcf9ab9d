"""Work on executors and on a Dask cluster: the same results on any workers, even killed ones."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from threading import Timer

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster

import pirates_fast as pf
from pirates_fast.cli.main import main
from pirates_fast.common.probe_file import open_probes
from workers import large_sum, reciprocal_after_one_death

CRYSTALS = pf.CrystalSettings(size=32, seed=7, photons=1e7)


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address="127.0.0.1:0") as running,
        Client(running, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("cluster").get_executor(pure=False)
        return
    with {"threads": ThreadPoolExecutor, "processes": ProcessPoolExecutor}[request.param](
        3
    ) as pool:
        yield pool


def test_a_forked_pool_works_after_two_threads_have(one_thread):
    assert pf.retrieve  # which loads the kernels
    torch.set_num_threads(2)
    expected = large_sum()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_sum).get(30) == expected


def cubes(path):
    with open_probes(path) as probes:
        return probes.stokes(range(len(probes)))


def test_probes(executor, tmp_path, probe_path):
    pf.make_probes(tmp_path / "a.h5", pf.ProbeSettings(12, 3, 0.5), executor=executor)
    assert np.array_equal(cubes(tmp_path / "a.h5"), cubes(probe_path)[:12])


@cache
def phased(dimensions, photons, rounds, executor=None):
    data = pf.make_crystal(pf.CrystalSettings(dimensions, 16, seed=7, photons=photons), 2).data
    return pf.retrieve(data, rounds=rounds, executor=executor)


@pytest.mark.parametrize(("dimensions", "photons", "rounds"), [(2, 300, 2), (3, 1e8, 1)])
def test_rounds(executor, one_thread, dimensions, photons, rounds):
    alone, shared = (phased(dimensions, photons, rounds, e) for e in (None, executor))
    assert shared.rounds == rounds
    assert np.array_equal(shared.object, alone.object)


def test_ensembles(cluster, one_thread, scene, monkeypatch):
    monkeypatch.setattr("pirates_fast.interferometry.fitting.ensemble._BATCH", 2)
    seen = pf.observe(scene, pf.mask_coverage("g7", 750e-9), pf.PaperNoise())
    fit = partial(pf.reconstruct, seen, size=40, steps=10, samples=5)
    alone, shared = (fit(executor=e).ensemble for e in (None, cluster.get_executor(pure=False)))
    assert np.array_equal(shared.stokes, alone.stokes)
    assert len({member.tobytes() for member in shared.stokes}) == 5


def test_untrained_networks_in_threads_keep_their_seeds(one_thread, scene):
    seen = pf.observe(scene, pf.mask_coverage("g7", 750e-9), pf.PaperNoise())
    fit = partial(pf.reconstruct, prior="none", size=32, steps=3)
    with ThreadPoolExecutor(4) as pool:
        results = [result for _, result in pf.fit_each(fit, [seen] * 4, executor=pool)]
    alone = fit(seen).stokes
    assert all(np.array_equal(result.stokes, alone) for result in results)


@pytest.mark.parametrize("executor", ["processes", "dask"], indirect=True)
def test_a_killed_worker_and_bad_items_lose_nothing_else(executor, tmp_path):
    work = partial(reciprocal_after_one_death, tmp_path / "died")
    found = dict(pf.fit_each(work, "0123x456", read=int, executor=executor))
    assert (tmp_path / "died").exists()
    assert isinstance(found.pop("0"), ZeroDivisionError)
    assert isinstance(found.pop("x"), ValueError)
    assert found == {str(n): 1 / n for n in range(1, 7)}


def test_a_lost_cluster_loses_nothing():
    with (
        LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as empty,
        Client(empty, set_as_default=False) as client,
    ):
        Timer(1, empty.close).start()
        assert dict(pf.fit_each(abs, [-1, -2], executor=client.get_executor())) == {-1: 1, -2: 2}


@pytest.mark.parametrize("on_cluster", [False, True])
def test_batches_from_the_command_line(request, on_cluster, tmp_path, monkeypatch, capsys, scene):
    monkeypatch.chdir(tmp_path)
    where = ["--scheduler", request.getfixturevalue("cluster").scheduler.address] * on_cluster
    crystals = {name: pf.make_crystal(CRYSTALS, k) for k, name in enumerate(("5", "7"))}
    for name in "567":
        Path(name).mkdir()
        np.save(f"{name}/data.npy", crystals[name].data if name in crystals else np.zeros((64, 64)))
    assert main(["phase", *(f"{n}/data.npy" for n in "567"), "--each", "-o", "out", *where]) == 3
    assert "no 6_data.cxi: 6/data.npy: the pattern has no signal" in capsys.readouterr().err
    for name, crystal in crystals.items():
        assert (
            pf.object_error(pf.read_retrieval(f"out/{name}_data.cxi").object, crystal.truth) < 0.1
        )

    for name in "g7", "g9":
        pf.write_oifits(pf.observe(scene, pf.mask_coverage(name, 750e-9)), f"{name}.oifits")
    pf.read_prior().write("mine")
    Path("out/g7.fits").write_text("mine")
    line = [
        "reconstruct",
        "g7.oifits",
        "g9.oifits",
        "--each",
        "--stage",
        "1",
        "--prior",
        "mine",
        "-o",
        "out",
        *where,
    ]
    assert main(line) == 3
    assert Path("out/g7.fits").read_text() == "mine"
    assert len(pf.read_result("out/g9.fits").observation) == 360
