"""Downloads, the published layouts, and the sizes of the real sets where they are at hand."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import requests
from scipy import sparse

from dgnn_nb.common.errors import InputError
from dgnn_nb.data import download
from dgnn_nb.data.benchmarks import load_dataset
from dgnn_nb.data.dataset import checksum


@pytest.fixture
def host(tmp_path, monkeypatch):
    "One source, an empty cache, and a mock in place of the network: set `body` to bring it up."

    def downloader(url, target, _):
        downloader.calls += 1
        if downloader.body is None:
            raise requests.ConnectionError
        with open(target, "wb") as file:
            file.write(downloader.body)

    downloader.calls, downloader.body = 0, None
    source = {"url": "https://host.invalid/a.txt", "sha256": hashlib.sha256(b"right").hexdigest()}
    monkeypatch.setattr(download, "sources", lambda: {"set/a.txt": source})
    monkeypatch.setattr(download.pooch, "HTTPDownloader", lambda **_: downloader)
    monkeypatch.setenv("DGNN_DATA_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DGNN_DATA_MIRROR", str(tmp_path / "mirror"))
    return downloader


def test_with_no_network_the_message_says_where_to_put_the_file(host, tmp_path):
    with pytest.raises(InputError) as error:
        download.fetch("set/a.txt")
    path = tmp_path / "cache/set/a.txt"
    assert f"save it as {path}" in str(error.value) and host.calls == 1
    path.write_bytes(b"right")
    assert download.fetch("set/a.txt") == path and host.calls == 1


def test_only_a_checked_download_is_kept(host, tmp_path):
    host.body = b"wrong"
    with pytest.raises(InputError, match="wrong checksum"):
        download.fetch("set/a.txt")
    assert not list((tmp_path / "cache/set").iterdir())
    host.body = b"right"
    assert download.fetch("set/a.txt").read_bytes() == b"right"


def test_the_mirror_comes_first(host, tmp_path):
    path = tmp_path / "mirror/set/a.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"right")
    assert download.fetch("set/a.txt") == path and host.calls == 0


@pytest.mark.parametrize(("protocol", "matrix"), [(2, sparse.coo_matrix), (5, sparse.csr_matrix)])
def test_the_authors_layout_zipped_or_not(tmp_path, protocol, matrix):
    stored = {"userCount": 2, "itemCount": np.int64(3), "categoryCount": 1}
    stored |= {
        "train": matrix([[5, 0, 0], [0, 3, 0]]),
        "val": matrix([[0, 4, 0], [0, 0, 0]]),
        "test": matrix([[0, 0, 0], [0, 0, 1]]),
        "trust": matrix([[1, 1], [0, 0]]),
        "category": matrix([[1], [0], [1]]),
    }
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "dataset.pkl").write_bytes(pickle.dumps(stored, protocol))
    (folder / "test_neg_samples.pkl").write_bytes(pickle.dumps({np.int32(1): [0] * 100}, protocol))
    data = load_dataset(folder)
    assert data.pairs.tolist() == [[0, 0], [1, 1], [0, 1], [1, 2]]
    assert data.part.tolist() == [0, 0, 1, 2] and data.facts.tolist() == [[0, 0, 3], [2, 0, 3]]
    assert data.negatives["test"][:, 0].tolist() == [-1, 0] and data.protocol == "sampled"
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    assert checksum(load_dataset(archive)) == checksum(data)


def test_a_pickle_runs_no_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "dataset.pkl").write_bytes(pickle.dumps(Call()))
    with pytest.raises(InputError, match="mkdir, which is not plain data"):
        load_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_kgat_validation_ignores_the_test_file(tmp_path):
    rng = np.random.default_rng(0)
    lines = [[user, *rng.choice(50, 1 + user % 12, replace=False)] for user in range(300)]
    (tmp_path / "train.txt").write_text("\n".join(" ".join(map(str, line)) for line in lines))
    without = load_dataset(tmp_path)
    (tmp_path / "test.txt").write_text(f"0 {(lines[0][1] + 1) % 50} {lines[0][1]} 99\n400 1\n")
    data = load_dataset(tmp_path)
    assert len(data.select("test")) == 1 and data.borrowed == ("valid",)
    assert checksum(data.for_training()) == checksum(without.for_training())
    assert len(set(data.train[:, 0])) == 300
    assert len(data.select("valid")) / len(without.pairs) == pytest.approx(0.1, abs=0.015)


def test_recbole_with_its_own_splits(tmp_path):
    pair = "user_id:token item_id:token\n"
    files = {
        "train.inter": pair + "1 1\n1 2\n2 3\n",
        "valid.inter": pair + "2 1\n",
        "test.inter": pair + "2 2\n",
        "net": "source_id:token target_id:token weight:float\n1 2 1\n",
        "item": "item_id:token price:float\n1 2.5\n4 9.5\n",
        "kg": "head_id:token relation_id:token tail_id:token\nm.a by 3\n",
        "link": "item_id:token entity_id:token\n1 m.a\n4 m.a\n",
    }
    for suffix, content in files.items():
        (tmp_path / f"set.{suffix}").write_text(content.replace(" ", "\t"))
    data = load_dataset(tmp_path)
    assert data.part.tolist() == [0, 0, 0, 1, 2] and data.borrowed == () and len(data.ties) == 2
    assert data.entities.tolist() == ["price:2.5", "price:9.5", "entity:3"]
    assert data.facts[2:].tolist() == [[0, 1, 6], [3, 1, 6]]


def test_an_unknown_name_or_layout(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'ciao'"):
        load_dataset("Ciao")
    with pytest.raises(InputError, match="not a folder with"):
        load_dataset(tmp_path)


def test_the_data_layer_imports_no_torch():
    code = "import sys, dgnn_nb.data.benchmarks; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


SIZES = {  # users, items, train, valid, test, ties, facts, relations
    "ciao": (1_925, 15_053, 30_370, 1_242, 1_563, 65_084, 15_056, 1),
    "ciao-raw": (1_925, 15_046, 30_367, 1_237, 1_564, 65_084, 15_049, 1),
    "epinions": (18_061, 251_234, 714_416, 13_973, 16_269, 573_428, 251_830, 1),
    "yelp-small": (16_239, 14_284, 179_096, 10_768, 8_533, 158_590, 54_276, 2),
    "lastfm": (1_872, 3_846, 15_943, 1_757, 3_473, 25_064, 15_518, 60),
    "bookcrossing": (17_860, 14_967, 62_675, 5_682, 1_516, 0, 151_500, 25),
    "movielens-sub": (5_423, 2_445, 33_103, 3_579, 1_176, 0, 20_782, 7),
    "gowalla": (29_858, 40_981, 729_086, 81_042, 217_242, 0, 0, 0),
    "yelp2018": (31_668, 38_048, 1_113_529, 123_730, 324_147, 0, 0, 0),
    "douban-book": (13_024, 22_347, 430_893, 47_837, 119_690, 169_142, 0, 0),
    "yelp-social": (19_539, 22_228, 330_866, 36_779, 83_239, 727_384, 0, 0),
    "lastfm-kg": (1_872, 3_846, 17_350, 1_907, 1_916, 0, 15_518, 60),
    "beauty": (22_363, 12_101, 153_776, 22_363, 22_363, 0, 45_032, 1),
    "sports": (35_598, 18_357, 225_141, 35_598, 35_598, 0, 106_440, 1),
    "complete-journey": (2_469, 92_348, 820_209, 43_169, 0, 0, 517_594, 6),
    "ciao-log": (2_375, 16_861, 34_042, 1_793, 0, 87_380, 16_864, 1),
    "movielens-small": (610, 9_742, 81_154, 609, 0, 0, 54_386, 2),
}
# The committed records are matched to their data by these.
CHECKSUMS = {
    "demo": "4aae265582eb3f3e",
    "ciao": "ed5249b7764d0b00",
    "ciao-raw": "dae8d732adf1c56a",
    "epinions": "ce7a1fa0806b8d56",
    "yelp-small": "de42986e21f882b0",
    "lastfm": "9e7267c61c22cbd8",
    "bookcrossing": "fe1ad94769480ae5",
    "movielens-sub": "df8a00ba53aca22b",
    "gowalla": "133f42bec0f769c7",
    "yelp2018": "7731f7eb9a6fc667",
    "douban-book": "c9208b516f374e35",
    "yelp-social": "773bae51892163ee",
    "lastfm-kg": "e3c9895b1621263a",
    "beauty": "75996a392c458752",
    "sports": "8db04c1a6866dfed",
    "complete-journey": "68005eee4181bc93",
    "ciao-log": "94746b64b95da1f6",
    "movielens-small": "5d25654fef60509e",
}


def test_the_demo_keeps_its_checksum():
    assert checksum(load_dataset("demo")).startswith(CHECKSUMS["demo"])


@pytest.mark.skipif(not os.environ.get("DGNN_DATA_MIRROR"), reason="needs DGNN_DATA_MIRROR")
@pytest.mark.parametrize("name", SIZES)
def test_the_real_sets(name, monkeypatch):
    monkeypatch.setattr(download.pooch, "retrieve", lambda *_, **__: pytest.skip("not mirrored"))
    data = load_dataset(name)
    assert tuple(n for key, n in data.counts().items() if key != "entities") == SIZES[name]
    assert checksum(data).startswith(CHECKSUMS[name])
    assert data.users.is_unique and data.items.append(data.entities).is_unique
    assert not len(data.facts) or data.facts[:, ::2].max() == data.n_entities - 1
