import json
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy.stats import kstest

from nanova.base.errors import InputError
from nanova.data.ingest import uci
from nanova.data.ingest.simulators import Simulator
from nanova.data.ingest.uci import UciTable
from nanova.data.rows import Rows
from nanova.fitting.splits import Splitter


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture
def ishigami():
    return Simulator(name="Ishigami", n_samples=1000, parameters={"b": 0.05}).load(rng())


def test_a_simulator_is_seeded_and_takes_its_parameters(ishigami):
    x1, x2, x3 = ishigami.rows.x.T
    np.testing.assert_allclose(ishigami.rows.y, np.sin(x1) * (1 + 0.05 * x3**4) + 7 * np.sin(x2) ** 2)
    source = Simulator(name="Ishigami", n_samples=1000)
    np.testing.assert_array_equal(source.load(rng()).rows.x, ishigami.rows.x)
    assert not np.array_equal(source.load(rng(1)).rows.x, ishigami.rows.x)


def test_inputs_that_are_not_uniform_become_uniform():
    borehole = Simulator(name="Borehole", n_samples=2000).load(rng())  # A normal and a log-normal input.
    splits = Splitter().split(borehole, rng(1))
    assert min(kstest(column, "uniform").pvalue for column in splits.train.x.T) > 1e-3


def test_the_split_is_60_20_20_with_no_row_twice(ishigami):
    splits = Splitter().split(ishigami, rng())
    assert list(map(len, splits.by_name.values())) == [600, 200, 200]
    np.testing.assert_allclose(
        np.sort(splits.encoding.transform.to_units(splits.all.y)), np.sort(ishigami.rows.y)
    )
    assert (splits.train.y.min(), splits.train.y.max()) == (0, 1)


def test_nothing_is_learned_from_held_out_rows(ishigami):
    table = replace(ishigami, inputs=tuple(replace(column, distribution=None) for column in ishigami.inputs))
    held_out, rows = np.isin(np.arange(1000), rng().permutation(1000)[600:]), table.rows
    spoilt = replace(table, rows=Rows.from_arrays(rows.x + 99 * held_out[:, None], rows.y - 99 * held_out))
    before, after = Splitter().split(table, rng()), Splitter().split(spoilt, rng())
    assert before.encoding == after.encoding
    np.testing.assert_equal(vars(before.train), vars(after.train))
    assert after.test.x.min() > 1


def test_noise_reaches_training_rows_only(ishigami):
    clean, noisy = Splitter().split(ishigami, rng()), Splitter(noise=0.1).split(ishigami, rng())
    assert np.std(noisy.train.y - clean.train.y) == pytest.approx(0.1, rel=0.1)
    for part in ("validation", "test"):
        np.testing.assert_equal(vars(noisy.by_name[part]), vars(clean.by_name[part]))


def test_a_group_stays_in_one_part_and_each_row_keeps_its_weight(ishigami):
    x, y = ishigami.rows.x, ishigami.rows.y
    grouped = replace(
        ishigami, rows=Rows.from_arrays(x, y, weight=y + 20, group=rng().integers(70, size=1000))
    )
    splits = Splitter().split(grouped, rng())
    groups = [set(part.group) for part in splits.by_name.values()]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 70
    np.testing.assert_allclose(list(map(len, splits.by_name.values())), [600, 200, 200], atol=25)
    weights = splits.encoding.transform.to_units(splits.all.y) + 20
    np.testing.assert_allclose(splits.all.weight, weights / weights.mean(), rtol=1e-6)
    with pytest.raises(InputError, match="2 groups"):
        Splitter().split(replace(ishigami, rows=Rows.from_arrays(x, y, group=np.arange(1000) % 2)), rng())


def test_a_sample_of_sorted_rows_is_random_and_does_not_depend_on_their_order():
    rows = Rows.from_arrays(np.linspace(0, 1, 5000)[:, None], np.arange(5000.0))
    sample, shuffled = rows.sample(300), rows.take(rng().permutation(5000))
    assert kstest(sample.x[:, 0], "uniform").pvalue > 0.01
    np.testing.assert_equal(vars(shuffled.sample(300)), vars(sample))
    np.testing.assert_array_equal(shuffled.y[shuffled.positions_of(sample)], sample.y)
    assert set(rows.sample_complement(300).y) == set(range(5000)) - set(sample.y)
    assert {0, 4999} < set(shuffled.prioritised(shuffled.y % 4999 == 0).sample(10).y)


@pytest.fixture
def stand_in(monkeypatch, made_up_table):
    """A local server that answers as the UCI repository does. Set `status` to make it fail."""
    table = made_up_table("ccpp")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            variables = [{"name": name, "role": "Target" if name == "PE" else "Feature"} for name in table]
            data = {"uci_id": 294, "name": "CCPP", "data_url": f"{url}/data.csv", "variables": variables}
            answer = {"status": 200, "data": data | {"additional_info": None, "intro_paper": None}}
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(
                (table.to_csv(index=False) if ".csv" in self.path else json.dumps(answer)).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.status, url = [], 200, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("ucimlrepo.fetch.API_BASE_URL", f"{url}/api")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_table_is_downloaded_once(stand_in, made_up_table, tmp_path):
    first, second = UciTable(name="ccpp").load(rng()).rows, UciTable(name="ccpp").load(rng()).rows
    assert stand_in.paths == ["/api?id=294", "/data.csv"]
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["ccpp.csv"]
    np.testing.assert_allclose(np.column_stack([first.x, first.y]), made_up_table("ccpp"))
    np.testing.assert_array_equal(first.x, second.x)


def test_a_failed_download_says_which_file_to_put_where(stand_in, tmp_path):
    stand_in.status = 502
    with pytest.raises(InputError, match="AT,V,AP,RH,PE") as error:
        UciTable(name="ccpp").load(rng())
    assert str(tmp_path / "cache" / "ccpp.csv") in str(error.value)
    assert not (tmp_path / "cache" / "ccpp.csv").exists()


def test_a_silent_server_times_out(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("ucimlrepo.fetch.API_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(uci, "TIMEOUT_SECONDS", 0.2)
        with pytest.raises(InputError, match="download failed"):
            UciTable(name="airfoil").load(rng())
    assert socket.getdefaulttimeout() is None


def cached(content):
    source = UciTable(name="ccpp")
    source.file.parent.mkdir(exist_ok=True)
    source.file.write_bytes(content)
    return source.load(rng()).rows


def test_a_cached_table_may_be_saved_by_a_spreadsheet(made_up_table):
    table = made_up_table("ccpp")
    saved = table.iloc[:, ::-1].to_csv(index=False, lineterminator="\r\n") + ",,,,\r\n"
    np.testing.assert_array_equal(
        cached(saved.encode("utf-8-sig")).x, cached(table.to_csv(index=False).encode()).x
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"A,B\n1,2", "Unknown column 'AT'"),
        (b"AT,V,AP,RH,PE\n1,2,3,4,5\n1,2,oops,4,5\n", "Row 3, column 'AP': 'oops'"),
        (b"AT,V,AP,RH,PE\n1,2,3,4,5\n", "only 1 rows"),
    ],
)
def test_a_damaged_cache_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        cached(content)
