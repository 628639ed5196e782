import functools
import hashlib
import http.server
import threading

import pytest

from sklogreg import datasets

TEXT = b"1.5,2,0\n3,4.25,1\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that a server on loopback offers in place of the real address."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets, "_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(
            datasets, "_EXAM_SCORES", datasets._EXAM_SCORES._replace(sha256=hashlib.sha256(TEXT).hexdigest())
        )
        yield folder
        server.shutdown()


def test_downloads_once(served, tmp_path):
    (served / "ex2data1.txt").write_bytes(TEXT)
    X, y = datasets.fetch_exam_scores(data_home=tmp_path / "new" / "home", return_X_y=True)
    assert (X.tolist(), y.tolist()) == ([[1.5, 2], [3, 4.25]], [0, 1])
    (served / "ex2data1.txt").unlink()
    bunch = datasets.fetch_exam_scores(data_home=tmp_path / "new" / "home", as_frame=True)
    assert list(bunch.frame) == ["Exam 1", "Exam 2", "admitted"]


def test_folder_comes_from_the_environment(served, tmp_path, monkeypatch):
    (served / "ex2data1.txt").write_bytes(TEXT)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "theirs"))
    monkeypatch.setenv("SKLOGREG_DATA", str(tmp_path / "ours"))
    datasets.fetch_exam_scores()
    assert [path.parent.name for path in tmp_path.glob("[ot]*/*.txt")] == ["ours"]
    monkeypatch.delenv("SKLOGREG_DATA")
    datasets.fetch_exam_scores()
    assert (tmp_path / "theirs" / "ex2data1.txt").exists()


def test_a_failed_download_says_which_file_to_put_where(served, tmp_path, monkeypatch):
    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", lambda self: None)
    with pytest.raises(OSError, match=r"Download http.*ex2data2\.txt elsewhere") as error:
        datasets.fetch_microchips(data_home=tmp_path)
    assert str(tmp_path / "ex2data2.txt") in str(error.value)


def test_a_changed_file_is_refused(served, tmp_path):
    (served / "ex2data2.txt").write_bytes(TEXT)
    with pytest.raises(OSError, match="checksum"):
        datasets.fetch_microchips(data_home=tmp_path)
    assert not (tmp_path / "ex2data2.txt").exists()
