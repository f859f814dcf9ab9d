"""Rows as a table, as JSON and as a plot."""

import json
import platform
from dataclasses import asdict

import numpy as np
import torch
from matplotlib.figure import Figure

import pirates_fast as pf

from .rows import OURS, ceilings

_COLUMNS = "Work | Case | Device | Threads | Time | Memory | Ceiling | Others over ours | Notes"
HEADER = f"| {_COLUMNS} |\n|" + " --- |" * len(_COLUMNS.split("|"))


def line(row):
    best = row.fastest()
    seconds, peak = row.median(best[OURS]), row.megabytes.get(OURS)
    time = f"{seconds:.3g} s" if seconds >= 0.3 else f"{1e3 * seconds:.3g} ms"
    others = [f"{best[family]} {ratio:.3g}×" for family, ratio in row.ratios().items()]
    notes = [f"{x:,.{0 if x >= 50 else 2}f} {unit}" for unit, x in row.figures.items()]
    for form, errors in row.errors.items():
        notes.append(f"error ({form}) {np.median(errors):.3f}, at most {max(errors):.3f}")
    cells = [row.work, row.case, row.device, row.threads, f"{time} ± {row.spread(best[OURS]):.0%}"]
    cells += [f"{peak:.3g} MB" if peak else "", f"{row.ceiling:.0%}" if row.ceiling else ""]
    return f"| {' | '.join(map(str, cells))} | {'; '.join(others)} | {'; '.join(notes)} |"


def save(rows, folder):
    machine = {"platform": platform.platform(), "back ends": pf.describe_backends().splitlines()}
    for place in {(row.device, row.threads) for row in rows if row.ceiling}:
        rates = np.array(ceilings(*place)) / 1e9
        machine["{}, {} threads: GFLOP/s and GB/s".format(*place)] = rates.round(1).tolist()
    listed = [asdict(row) | {"ratios": row.ratios()} for row in rows]
    (folder / "speed.json").write_text(json.dumps({"machine": machine, "rows": listed}, indent=1))
    (folder / "speed.md").write_text("\n".join([HEADER, *map(line, rows), ""]), "utf-8")
    if compared := [row for row in rows if row.ratios()]:
        _draw(compared, folder / "speed.png")


def _draw(rows, path):
    cases = list(dict.fromkeys(f"{row.work}: {row.case}" for row in rows))
    figure = Figure(figsize=(9, 1.2 + 0.19 * len(cases)), layout="constrained")
    axes, series = figure.subplots(), {}
    for row in rows:
        marker = "s" if row.device == "cuda" else "o"
        for family, ratio in row.ratios().items():
            points = series.setdefault(family, {}).setdefault(marker, [])
            points.append((ratio, cases.index(f"{row.work}: {row.case}")))
    for number, (family, groups) in enumerate(series.items()):
        for k, (marker, points) in enumerate(groups.items()):
            label = None if k else family
            axes.plot(*np.transpose(points), marker, color=f"C{number}", markersize=4, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", ylim=(len(cases), -1), xlabel="their fastest form's time over ours")
    axes.set_yticks(range(len(cases)), cases, fontsize=8)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(color="0.9", which="both")
    place = f"●  CPU, threads: {torch.get_num_threads()}"
    axes.set_title(place + "    ■  GPU" * any(row.device == "cuda" for row in rows))
    figure.legend(loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=90)
