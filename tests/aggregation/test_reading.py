"""Updates that are read where they lie, and those that wait on the worker's disk."""

import numpy as np
import pytest

from fedmill.aggregation.engine.aggregation import Update
from fedmill.aggregation.files import read_ahead, tiles
from fedmill.aggregation.files.mapped import MappedFiles
from fedmill.aggregation.files.sources import Remote
from tests.aggregation.rounds import RULES, Bench, Requests


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def network(seed, size=300_001):
    random = np.random.default_rng(seed)
    sizes = {"a": 5, "b": size, "c": 7, "d": 40_000, "e": 3}
    return {name: random.normal(size=count).astype(np.float32) for name, count in sizes.items()}


@pytest.mark.parametrize("rule", RULES)
def test_mapped_updates_give_the_bytes_that_copied_ones_do(bench, monkeypatch, rule):
    model, sent, reading, tiles_read = (
        network(0),
        [network(seed) for seed in range(1, 12)],
        MappedFiles.reading,
        [],
    )
    monkeypatch.setattr(MappedFiles, "reading", lambda *given: tiles_read.append(1) or reading(*given))
    updates = bench.updates(sent)
    updates[3] = Update("s003", bench.save(sent[3]), delta=True)
    copied = bench.round(model, updates, {"aggregator": RULES[rule]}, wrap=Requests)
    assert not tiles_read
    assert bench.round(model, updates, {"aggregator": RULES[rule]}, threads=3).bytes == copied.bytes
    assert tiles_read


def test_a_sort_that_stops_early_has_the_middle_ranks_right(bench):
    values = np.random.default_rng(0).integers(-999, 999, (70, 1500)).astype(np.float32)
    model, updates = bench.save(np.zeros(1500)), bench.updates(list(values))
    for count in range(9, 71):
        ranked = np.sort(values[:count].astype(np.float64), axis=0)
        for rule, dropped in (
            ("median", (count - 1) // 2),
            ({"type": "trimmed_mean", "trim": 0.4}, count * 2 // 5),
        ):
            expected = ranked[dropped : count - dropped].mean(axis=0).astype(np.float32)
            np.testing.assert_array_equal(
                bench.round(model, updates[:count], {"aggregator": rule})["w"], expected
            )


@pytest.mark.parametrize("rule", ["median", "krum"])
@pytest.mark.parametrize(("disk", "most_reads"), [(1 << 30, 1.1), (0, 2.2)], ids=["room", "little room"])
def test_narrow_tiles_do_not_make_narrow_requests(bench, monkeypatch, rule, disk, most_reads):
    monkeypatch.setattr(tiles, "MATRIX_BYTES", 20 * 4 * 5000)
    monkeypatch.setattr(read_ahead, "DISK_BYTES", disk)
    model, updates, sources = network(0, 1 << 20), bench.updates([network(n, 1 << 20) for n in range(20)]), []

    def remote(path):
        sources.append(Requests(path))
        return sources[-1]

    got = bench.round(model, updates, {"aggregator": RULES[rule]}, wrap=remote, threads=2)
    assert got.bytes == bench.round(model, updates, {"aggregator": RULES[rule]}).bytes
    for source in sources[1:21]:
        assert len(source.log) < 30, "there are over 200 tiles"
        assert sum(length for _, length in source.log) < most_reads * source.size


def test_wide_tiles_out_of_order_fetch_nothing_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "DISK_BYTES", 0)
    content, width = np.random.default_rng(0).bytes(4_000_000), 400_000
    (tmp_path / "update").write_bytes(content)
    reader = Remote(source := Requests(tmp_path / "update"))
    scratch = read_ahead.Scratch(tmp_path, files=1)
    with scratch.file:
        reader.read_ahead(scratch, 0)
        for tile in (1, 2, 3, 4, 0, 6, 7, 8, 9, 5):  # The threads with tiles 0 and 5 are late.
            assert reader.read(tile * width, width) == content[tile * width : (tile + 1) * width]
    assert sum(length for _, length in source.log) == len(content)
