import gc
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import stratagp as sg

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _room_for_compilations():
    """Each compiled kernel is a memory map, and Linux aborts a process at 65,530 of them."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def float64():
    """For tests that use JAX themselves. The global flag stays off."""
    with sg.precision():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compilations():
    """A list that grows by one with each compilation."""
    seen = []

    def listen(event, *_, **__):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def real_data():
    if "STRATAGP_DATA" not in os.environ:
        pytest.skip("STRATAGP_DATA is not set")
    return Path(os.environ["STRATAGP_DATA"]).resolve()


@pytest.fixture(scope="session")
def raw_table():
    """Every kind of column, with a target that depends on each."""
    rng, rows = np.random.default_rng(1), 120
    table = pd.DataFrame(
        {
            "dose": rng.uniform(-1500, 2500, rows).round(1),
            "soil type": rng.choice(["clay", "loam", "sand"], rows),
            "watered": rng.random(rows) < 0.5,
            "sown": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 400, rows), "D"),
        }
    )
    signal = np.sin(table["dose"] / 800) + table["soil type"].map(
        {"clay": 0, "loam": 2, "sand": -1}
    )
    signal += table["watered"] + (table["sown"] - table["sown"].min()).dt.days / 200
    return table.assign(crop=(signal + 0.1 * rng.normal(size=rows)).round(3))


@pytest.fixture(scope="session")
def raw_model(raw_table):
    return sg.GPRegressor().fit(raw_table.drop(columns="crop"), raw_table["crop"])


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback, each restarted if it dies."""
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, memory_limit=None, **settings) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client
