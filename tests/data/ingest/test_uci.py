"""Downloading and caching the UCI tables, from a local stand-in for the server."""

import gc
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from nanova.base.errors import InputError
from nanova.data.ingest import uci
from nanova.data.ingest.uci import UciTable


def rng(seed=0):
    return np.random.default_rng(seed)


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


@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
def test_a_failed_download_says_which_file_to_put_where(stand_in, tmp_path):
    stand_in.status = 502
    with pytest.raises(InputError, match="AT,V,AP,RH,PE") as error:
        UciTable(name="ccpp").load(rng())
    assert str(tmp_path / "cache" / "ccpp.csv") in str(error.value)
    assert not (tmp_path / "cache" / "ccpp.csv").exists()
    del error
    gc.collect()  # ucimlrepo leaves the failed response open, which would warn during some later test.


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
