"""Runs the benchmarks and prints their tables: `python -m benchmarks.run [--quick] [SUITE ...]`.

Each cell runs in a process of its own and is kept in benchmarks/results, so a run resumes where
it stopped. Delete a file there to measure that cell again.
"""

import argparse
import itertools
import os
from pathlib import Path

from benchmarks.suites import (
    applied,
    decisions,
    deep,
    dynamics,
    everything,
    large,
    latent,
    regression,
    structure,
)

SUITES = [
    *(regression.steps, regression.fits, regression.accuracy, regression.calibration),
    *(regression.scale, structure.classification, structure.noise, structure.turbine),
    *(structure.kriging, structure.series, structure.covariance, structure.demonstrations),
    *(structure.hyperparameters, structure.growth, latent.latent_speed, latent.rules),
    *(latent.discovery, latent.pictures, latent.views, latent.partial, latent.collapsed_deep),
    *(dynamics.simulation, dynamics.other_simulators, dynamics.long_records),
    *(dynamics.identification, dynamics.simulation_speed),
    *(large.automatic, large.kalman, large.vecchia, large.methods, large.rows, large.cluster),
    *(decisions.optimisation, decisions.optimisation_speed, decisions.portfolios),
    *(decisions.fidelity, decisions.emulation, decisions.quadrature, decisions.equations),
    *(deep.inferences, deep.deep_default, deep.modes, deep.varying, deep.images, deep.graphs),
    *(applied.magnetic, applied.magnetic_speed, applied.positioning, applied.temperatures),
    *(applied.stream, applied.ranging, applied.trajectories, applied.detours),
    *(applied.false_alarms, applied.optimisers),
    *(everything.estimators, everything.commands, everything.one_row, everything.own_prior),
    *(everything.peers, everything.structured),
]


def main():
    suites = {suite.__name__: suite for suite in [*SUITES, regression.gpu]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(suites)}; default: all but gpu"
    )
    parser.add_argument("--quick", action="store_true", help="a few cells of each suite")
    options = parser.parse_args()
    if "STRATAGP_DATA" not in os.environ:
        parser.error("set STRATAGP_DATA to the folder of data sets")
    os.environ["STRATAGP_DATA"] = str(Path(os.environ["STRATAGP_DATA"]).resolve())
    for name in options.suites or [suite.__name__ for suite in SUITES]:
        header = next(rows := suites[name](options.quick))
        print(f"\n## {name}\n")
        for row in itertools.chain([header, ["---"] * len(header)], rows):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
