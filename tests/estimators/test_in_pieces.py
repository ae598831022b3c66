"""Files in chunks, checkpoints and clusters."""

import os
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stratagp as sg
from stratagp.estimators import in_pieces
from stratagp.estimators.fitting.large import _bound
from stratagp.estimators.fitting.sparse import in_slabs
from stratagp.estimators.latent import distributed
from stratagp.layers import Free, InducingPoints, Mapping, Stack
from stratagp.parameters import step_limits
from stratagp.training import Cluster, Progress, two_passes
from stratagp.training.quasi_newton import loss_and_gradient
from tests.helpers import smooth_problem

slow = pytest.mark.slow


@pytest.fixture
def table(rng, monkeypatch):
    monkeypatch.setattr(in_pieces, "SAMPLE_ROWS", 300)
    X, y = smooth_problem(2000)
    kind = rng.choice(["low", "high"], 2000)
    y = np.where(np.arange(2000) == 1500, np.nan, y + (kind == "high"))
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": kind, "y": y}).round(4)


def small():
    return sg.GPRegressor(n_inducing=24, max_iter=8)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_chunks_hold_the_rows_of_the_whole_file(name, table, tmp_path):
    path = tmp_path / name
    if name == "t.csv":
        lines = table.to_csv(index=False, sep=";", decimal=",").splitlines()
        path.write_text("\n".join(["A title", *lines[:900], "", lines[0], *lines[900:]]))
    else:
        table.to_parquet(path) if "parquet" in name else table.to_csv(path, index=False)
    chunks, whole = list(sg.scan_table(path, chunk_rows=300)), sg.read_table(path)
    pd.testing.assert_frame_equal(pd.concat(chunks), whole)
    assert len(chunks) > 5 and chunks[-1].attrs == whole.attrs


def test_a_last_row_that_may_hold_totals_is_refused_in_chunks(table, tmp_path):
    (tmp_path / "t.csv").write_text(table.to_csv(index=False) + "1,2,Total,3\n")
    with pytest.raises(ValueError, match="row 2002 may hold totals"):
        list(sg.scan_table(tmp_path / "t.csv", chunk_rows=300))


@slow
def test_a_scanned_fit_is_the_sparse_gp_of_all_rows(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    scan = sg.scan_table(tmp_path / "t.csv", chunk_rows=400)
    model = small().fit(scan, "Y")
    process, X = model.posterior_.process, model.encoder_.inputs(model.encoder_.codes(table, ""))
    whole = sg.models.SparseGP(process.inducing, process.kernel, process.mean, model.likelihood_)
    data = sg.Data.of(X, table["y"])
    np.testing.assert_allclose(model.objective_, whole.objective(data), rtol=1e-8)
    np.testing.assert_allclose(
        model.predict(scan), whole.condition(data).marginals(X)[0][:, 0], 1e-6
    )
    assert not model.outside_range(table).any()
    assert "1,999 rows" in model.summary() and "1 row has no 'y'" in model.summary()
    with pytest.raises(ValueError, match="only GPRegressor"):
        sg.DeepGPRegressor().fit(scan, table["y"])


def test_a_unit_cannot_change_between_chunks(raw_model, raw_table, tmp_path):
    table = raw_table.assign(dose=["1.5 kg"] * 60 + ["900 g"] * 60)
    table.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="row 61: '900 g' is not in 'kg'"):
        raw_model.predict(sg.scan_table(tmp_path / "t.parquet", chunk_rows=60))


class Killed(Exception):
    pass


@slow
@pytest.mark.parametrize("case", ["scan", "svgp"])
def test_a_fit_resumes_from_its_checkpoint_to_the_same_result(case, table, tmp_path, monkeypatch):
    table.to_parquet(tmp_path / "t.parquet")
    rows = sg.scan_table(tmp_path / "t.parquet", chunk_rows=200), "y"
    model, journal, writes = small(), tmp_path / "fit.checkpoint", []
    if case == "svgp":
        model, rows = model.set_params(method="svgp", max_iter=900), (table.iloc[:, :3], table["y"])
    write = sg.training.journal._FileJournal.write

    def counted(self, *arguments):
        writes.append(write(self, *arguments))
        if len(writes) == limit:
            raise Killed

    monkeypatch.setattr(sg.training.journal._FileJournal, "write", counted)
    limit = 0
    with sg.checkpoint(journal):
        expected = model.fit(*rows).predict(table)
    assert not journal.exists()
    limit, writes[:] = len(writes) - 3, []
    with pytest.raises(Killed), sg.checkpoint(journal):
        model.fit(*rows)
    limit, writes[:] = 0, []
    with sg.checkpoint(journal):
        np.testing.assert_array_equal(model.fit(*rows).predict(table), expected)
    assert len(writes) == 3


@slow
def test_a_checkpoint_of_other_data_is_not_replayed(tmp_path):
    X, y = smooth_problem(60)
    with sg.checkpoint(tmp_path / "c"):
        sg.GPRegressor().fit(X, y)
        found = sg.GPRegressor().fit(X, y[::-1]).objective_
    assert found == sg.GPRegressor().fit(X, y[::-1]).objective_


def test_a_checkpoint_never_takes_the_place_of_another_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="cannot serve"), sg.checkpoint(tmp_path / "notes"):
        pass
    assert (tmp_path / "notes").read_text() == "mine"


@slow
@pytest.mark.parametrize("case", ["sparse", "latent"])
def test_a_cluster_gives_the_bound_and_gradient_of_one_process(case, cluster, rng):
    X, y = smooth_problem(600)
    Z, kernel = InducingPoints(sg.Parameter(X[:12], unit=1.0)), sg.kernels.RBF(sg.Parameter([1, 2]))
    if case == "sparse":
        data, functions = sg.Data.of(X, y), (sg.models.SparseGP.statistics, _bound)
        whole = shared = sg.models.SparseGP(Z).initialise(data)
    else:
        variances, Y = rng.uniform(0.1, 1, X.shape), np.c_[y, np.where(y > 1, np.nan, y**2)]
        data = sg.Data.of(np.hstack([X, variances]), Y)
        stack = Stack((Mapping(kernel, Z, sg.likelihoods.Gaussian(sg.Parameter(0.1))),))
        whole = sg.models.LatentModel(Free(X, variances), (stack,), (2,))
        shared = replace(whole, top=None)
        functions = distributed.sums_given_beliefs, distributed.collapsed
    slabs = list(in_slabs(data, 128))
    pieces = [cluster.submit(list, part, pure=False) for part in (slabs[:2], [], slabs[2:])]
    evaluate = two_passes(Cluster(cluster, pieces), *functions, shared, data.take(slice(1)))
    steps = 0.1 * rng.normal(size=step_limits(whole).shape[1])
    with sg.precision():
        expected = np.hstack(loss_and_gradient(type(whole).loss, steps, whole, data))
    np.testing.assert_allclose(np.hstack(evaluate(steps)), expected, rtol=1e-8)


@slow
def test_a_fit_goes_on_to_the_same_result_after_a_worker_is_killed(table, cluster, monkeypatch):
    import dask.dataframe

    frame = dask.dataframe.from_pandas(table, npartitions=4)
    expected = small().fit(frame, "y", client=cluster)
    assert expected.score(table.dropna(), table["y"].dropna()) > 0.95
    before, update = cluster.run(os.getpid), Progress.update
    victims = [next(iter(before.values()))]

    def deadly(self, steps, *more):
        if self.stage == "Fitting on the cluster" and steps == 2 and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        update(self, steps, *more)

    monkeypatch.setattr(Progress, "update", deadly)
    found = small().fit(frame, "y", client=cluster)
    assert not victims and found.objective_ == expected.objective_
    np.testing.assert_array_equal(found.predict(table), expected.predict(table))


@slow
def test_dask_arrays_with_and_without_a_client(cluster, monkeypatch):
    import dask.array

    monkeypatch.setattr(in_pieces, "SAMPLE_ROWS", 300)
    X, y = smooth_problem(2000)
    rows = dask.array.from_array(X, (700, 1)), dask.array.from_array(y, 900)
    for client in (cluster, None):
        model = small().fit(*rows, client=client)
        assert model.score(X, y) > 0.97 and "pieces: 3" in model.summary()
    filtered = rows[0].to_dask_dataframe().loc[lambda frame: frame.index < 0]
    assert not len(model.predict(filtered).compute())
    np.testing.assert_allclose(model.predict(rows[0]).compute(), model.predict(X))


@slow
def test_a_gplvm_learns_from_rows_that_stay_on_the_workers(cluster, monkeypatch, rng):
    import dask.array

    monkeypatch.setattr("stratagp.estimators.latent.gplvm.START_ROWS", 80)
    t = rng.uniform(-1.5, 1.5, 900)
    Y = np.c_[t, np.sin(2 * t), t**2, np.cos(t)] + 0.05 * rng.normal(size=(900, 4))
    Y[::50, 1] = np.nan
    spread = dask.array.from_array(Y, (300, 4))
    model = sg.GPLVM(1, n_inducing=10, max_iter=30).fit(spread, client=cluster)
    assert "900 rows" in model.summary() and model.method_ == "distributed"
    Z = cluster.compute(model.transform(spread)).result()
    np.testing.assert_allclose(Z[:5], model.transform(Y[:5]), atol=1e-6)
    assert np.nanstd(model.inverse_transform(Z) - Y) < 0.06
    with pytest.raises(AttributeError, match="stayed on the workers"):
        _ = model.embedding_
