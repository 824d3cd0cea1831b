"""A secure round's model against the plain round's, from the same updates."""

import tracemalloc
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from fedmill.aggregation.engine.aggregation import Aggregation, Update
from fedmill.aggregation.masking import CannotOpen, Masking
from fedmill.aggregation.stages import stages
from fedmill.federation.spec import parse_spec
from tests.aggregation.rounds import Bench, Outcome, Requests, federation, network
from tests.support.secure_rounds import play

EXAMPLES = [1, 40, 700, 12, 90_000]


class Rounds(Bench):
    def masked(self, model, sent, method, examples, dropouts=()):
        """The arguments of an ``Aggregation``."""
        names = [f"s{row:03}" for row in range(len(sent))]
        spec = parse_spec({"name": "x", "rounds": 1, "sites": names, "secure": True} | method)
        counts, gone = dict(zip(names, examples, strict=False)), [names[row] for row in dropouts]
        by_site = dict(zip(names, sent, strict=True))
        played = play(model, by_site, counts, spec=spec.model_dump(mode="json"), gone=gone)
        masking, uploads = Masking(played.encoding, played.sharers, played.reveals), played.files
        updates = [Update(site, self.path(), counts[site]) for site in uploads]
        for update in updates:
            update.source.write_bytes(uploads[update.site])
        return Aggregation(spec, self.save(model), updates, masking=masking, updates_per_round=len(sent))

    def opened(self, aggregation, **options):
        aggregation, earlier = replace(aggregation, **options), {}
        for stage, jobs in stages(aggregation.method, aggregation.shards):
            outputs = [self.path() for _ in range(jobs)]
            for index, out in enumerate(outputs):
                result = aggregation.step(stage, index, earlier, out, self.path())
            earlier[stage] = outputs
        return Outcome(outputs[0], result)

    def both(self, model, sent, method=None, examples=EXAMPLES, dropouts=()):
        """The secure round's outcome, and that of a plain round of the sites that uploaded."""
        secure = self.opened(self.masked(model, sent, method or {}, examples, dropouts))
        stay = [row for row in range(len(sent)) if row not in dropouts]
        counts = [examples[row] for row in stay]
        kept = [sent[row] for row in stay]
        return secure, self.round(model, kept, method, examples=counts, updates_per_round=len(sent))


@pytest.fixture
def rounds(tmp_path):
    return Rounds(tmp_path)


def assert_within_bound(secure, plain, gain=1):
    """Both results are also rounded to the model's type, which can set them one step of it apart."""
    bound = secure.measurements["rounding_bound"] * gain
    for name, expected in plain.tensors.items():
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(secure[name], expected, name)
        else:
            wide = expected.astype(np.float64)
            step = np.abs(wide) * float(ml_dtypes.finfo(expected.dtype).eps) + 1e-15 * (name == "double")
            assert (np.abs(secure[name].astype(np.float64) - wide) <= bound + step).all(), name


@pytest.mark.parametrize("dropouts", [(), (1, 4)])
@pytest.mark.parametrize(
    "method",
    [
        {},
        {"aggregator": {"type": "mean", "weighted": False}},
        {"aggregator": "sum"},
        {"aggregator": {"type": "sum", "of": "uploads"}},
        {"frozen": ["conv.*", "steps"], "measurements": ["aggregate_norm"]},
        {"optimizer": {"type": "sgd", "lr": 0.5, "momentum": 0.9}},
    ],
)
def test_every_kind_of_tensor_comes_out_as_in_a_plain_round(rounds, method, dropouts):
    secure, plain = rounds.both(*federation(sites=5), method, dropouts=dropouts)
    assert_within_bound(secure, plain)
    assert secure.measurements["rounding_bound"] < 1e-5
    assert sorted(secure.result.weights.values()) == pytest.approx(sorted(plain.result.weights.values()))
    assert secure.result.state.values == plain.result.state.values
    for name, figure in plain.measurements.items():
        assert secure.measurements[name] == pytest.approx(figure)


@pytest.mark.parametrize("optimizer", ["adam", "yogi", "adagrad"])
def test_an_adaptive_optimizer_steps_as_in_a_plain_round(rounds, optimizer):
    secure, plain = rounds.both(*federation(sites=5), {"optimizer": {"type": optimizer, "lr": 0.01}})
    assert_within_bound(secure, plain, gain=0.01 / 0.001)
    assert secure.result.state.tensors.stat().st_size == plain.result.state.tensors.stat().st_size


@pytest.mark.parametrize("scale", [1e-8, 1e-3, 1, 1e4])
def test_the_error_follows_the_size_of_the_deltas(rounds, scale):
    random = np.random.default_rng(0)
    sent = [{"w": (scale * random.normal(size=1000)).astype(np.float32)} for _ in EXAMPLES]
    secure, plain = rounds.both({"w": np.zeros(1000, np.float32)}, sent)
    assert_within_bound(secure, plain)
    assert secure.measurements["rounding_bound"] < 1e-6 * scale


def test_a_site_with_a_huge_delta_that_drops_out_costs_the_others_no_precision(rounds):
    random = np.random.default_rng(0)
    sent = [{"w": (scale * random.normal(size=1000)).astype(np.float32)} for scale in (1e-4, 1e-4, 1e-4, 1e4)]
    secure, plain = rounds.both({"w": np.zeros(1000, np.float32)}, sent, examples=[1] * 4, dropouts=[3])
    assert_within_bound(secure, plain)
    assert secure.measurements["rounding_bound"] < 1e-10


@pytest.mark.parametrize("rule", ["mean", "sum"])
def test_integers_are_exact_up_to_the_ends_of_their_types(rounds, rule):
    def tensors(signed, unsigned):
        return {"signed": np.array(signed, np.int64), "unsigned": np.array(unsigned, np.uint64)}

    top = 2**63 - 1
    sent = [tensors([top, -top, 2**53 + row, row], [2 * top, row, 2**61 + row]) for row in range(3)]
    model = tensors([-top, top, 1, 0], [0, 2 * top, 0])
    secure, plain = rounds.both(model, sent, {"aggregator": rule}, examples=[10**15, 7, 10**15 - 1])
    assert_within_bound(secure, plain)
    assert secure["signed"][2] == (2**53 + 1 if rule == "mean" else 3 * 2**53 + 1)


def test_the_sites_clip_and_integers_take_the_mean(rounds):
    model, sent = federation(sites=5)
    method = {"filters": {"type": "clip", "norm": 2}, "frozen": ["histogram", "mask", "steps"]}
    secure, plain = rounds.both(model, sent, method)
    assert_within_bound(secure, plain)
    assert (secure.measurements["clipping_norm"], plain.measurements["clipped_count"]) == (2, 5)
    counts = [{"n": np.array([value])} for value in (0, 0, 9)]
    secure, plain = rounds.both({"n": np.array([0])}, counts, {"filters": method["filters"]}, [1, 1, 1])
    assert (secure["n"], plain["n"]) == ([3], [0])


def test_under_privacy_the_sum_of_clipped_deltas_gets_the_noise_and_is_never_rescaled(rounds):
    size, privacy = 40_000, {"noise_multiplier": 0.001, "clip_norm": 2}
    model = {"w": np.zeros(size, np.float32), "steps": np.array(3)}
    sent = [{"w": np.ones(size, np.float32), "steps": np.array(9)}] * 4
    secure = rounds.opened(rounds.masked(model, sent, {"privacy": privacy}, EXAMPLES, dropouts=[0]))
    assert secure["w"].mean() == pytest.approx(3 * 2 / np.sqrt(size) / 4, rel=0.005)
    assert secure["w"].std() == pytest.approx(0.001 * 2 / 4, rel=0.05)
    assert (secure["steps"], set(secure.result.weights.values())) == (3, {0.25})


def test_shards_threads_tiles_and_range_requests_give_the_same_file(rounds):
    random = np.random.default_rng(0)
    model, *sent = (network(random) | {"large": random.random(600_001, np.float32)} for _ in range(5))
    whole = rounds.masked(model, sent, {"optimizer": {"type": "adam", "lr": 0.1}}, EXAMPLES, dropouts=[2])
    remote = [replace(update, source=Requests(update.source)) for update in whole.updates]
    expected = rounds.opened(whole, threads=1)
    for options in ({"shards": 3}, {"threads": 3}, {"narrowing": 1}, {"updates": remote}):
        outcome = rounds.opened(whole, **options)
        assert (outcome.bytes, outcome.measurements) == (expected.bytes, expected.measurements)


def test_an_upload_that_names_other_sharers_is_not_opened(rounds):
    aggregation = rounds.masked(*federation(sites=4), {}, EXAMPLES, dropouts=[3])
    with pytest.raises(CannotOpen, match=r"the upload of s000: .*sharers"):
        rounds.opened(aggregation, masking=replace(aggregation.masking, sharers=["s000", "s001", "s002"]))


def test_memory_does_not_grow_with_the_model(rounds):
    def peak(size):
        model = {"w": np.zeros(size, np.float32)}
        aggregation = rounds.masked(model, [{"w": model["w"] + 1}] * 3, {}, [1] * 3)
        tracemalloc.start()
        rounds.opened(aggregation, threads=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # Loads the kernels.
    assert peak(1 << 22) < 1.2 * peak(1 << 20)
