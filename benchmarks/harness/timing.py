"""Interleaved timing, and the unit in which whole jobs are budgeted."""

import statistics
import time
from functools import cache

import torch
from torch import nn


def interleaved(jobs, device="cpu", rounds=15, seconds=0.05):
    """Each job's seconds per call, in each round. Jobs take turns, so drift hits them alike."""

    def measure(job, calls):
        start = time.perf_counter()
        for _ in range(calls):
            job()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    for job in jobs.values():
        measure(job, 1)
    calls = {name: max(1, round(seconds / measure(job, 1))) for name, job in jobs.items()}
    samples = [
        {name: measure(job, calls[name]) for name, job in jobs.items()} for _ in range(rounds)
    ]
    return {name: [sample[name] for sample in samples] for name in jobs}


def graphed(job):
    """The same job, replayed from a CUDA graph."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        job()
    with torch.cuda.graph(graph, stream=stream):
        job()
    return graph.replay


@cache
def paper_step_seconds():
    """One Adam step of the paper's network alone, at batch 1 and without a forward model."""
    layers = [nn.Linear(2907, 4096), nn.LeakyReLU(0.25), nn.Unflatten(1, (256, 4, 4))]
    widths = [256, 200, 200, 200, 200, 200, 200, 8, 3]
    for number, (inputs, outputs) in enumerate(zip(widths, widths[1:], strict=False)):
        if number < 5:
            layers += [nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.25)]
        else:
            layers += [nn.ConvTranspose2d(inputs, outputs, 4, 1, 1), nn.ZeroPad2d((0, -1, 0, -1))]
            layers += [nn.LeakyReLU(0.25)] * (number < 7)
    network = nn.Sequential(*layers)
    assert sum(weight.numel() for weight in network.parameters()) == 15_957_563
    optimiser, vector = torch.optim.Adam(network.parameters(), 1e-5), torch.randn(1, 2907)

    def step():
        optimiser.zero_grad()
        network(vector).square().mean().backward()
        optimiser.step()

    return statistics.median(interleaved({"step": step}, rounds=9)["step"])
