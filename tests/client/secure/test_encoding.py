"""The sum that is opened, against exact arithmetic on what the sites submitted."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from fedmill_client.errors import Invalid, NotFinite, TensorMismatch
from fedmill_client.site.secure.deltas import TILE
from fedmill_client.site.secure.steps import Withdrawal
from fedmill_client.wire.header import build_header, read_header
from fedmill_client.wire.secure.opening import WrongShare
from fedmill_client.wire.tensors import TensorFile
from tests.support.secure_rounds import play

SITES = ["bergen", "bodo", "oslo", "stavanger", "tromso"]
EXAMPLES = dict(zip(SITES, [7, 120_000, 350, 41, 9_000], strict=True))
SUM = {"aggregator": {"type": "sum", "of": "deltas"}}
exactly = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def trained(model, sizes):
    random = np.random.default_rng(0)
    return {
        site: {
            name: (x.astype(np.float64) + size * random.uniform(-1, 1, x.shape)).astype(x.dtype)
            for name, x in model.items()
        }
        for site, size in zip(SITES, np.broadcast_to(sizes, len(SITES)), strict=True)
    }


def worst_error(round, model, updates, weights):
    weights = {site: weights[site] for site in round.files}
    errors = []
    for name, got in round.sums().items():
        total = sum(weight * exactly(updates[site][name].ravel()) for site, weight in weights.items())
        errors += list(abs(total / sum(weights.values()) - exactly(model[name].ravel()) - exactly(got)))
    return max(errors)


def ring(round, name):
    return round.encoding.slots[name].scale.ring.bits


@pytest.mark.parametrize("size", [1e-8, 1e-3, 20, 1e4])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_the_mean_is_within_its_bound_and_the_bound_is_small(size, dtype):
    model = {"w": (size * np.linspace(-1, 1, 60)).astype(dtype).reshape(6, 10)}
    updates = trained(model, size)
    round = play(model, updates, EXAMPLES, gone=["oslo"])
    bound = round.open().rounding_bound
    assert worst_error(round, model, updates, EXAMPLES) <= bound
    assert bound < size * (1e-14 if dtype == np.float64 else 1e-6)
    assert ring(round, "w") == (64 if dtype == np.float64 else 32)


@pytest.mark.parametrize("size", [5e-321, 1e-300, 1e300])
def test_float64_keeps_its_whole_range(size):
    model = {"w": np.zeros(20)}
    updates = trained(model, size)
    round = play(model, updates, EXAMPLES)
    assert (
        worst_error(round, model, updates, EXAMPLES)
        <= round.open().rounding_bound
        <= max(size * 1e-14, 1e-323)
    )


def test_a_huge_delta_that_drops_out_costs_the_others_no_precision():
    model = {"w": np.zeros(100, np.float32)}
    updates = trained(model, [1e-8, 1e-8, 1e4, 1e-8, 1e-8])
    round = play(model, updates, gone=["oslo"])
    assert ring(round, "w") == 64
    assert worst_error(round, model, updates, dict.fromkeys(SITES, 1)) <= round.open().rounding_bound < 1e-14


@pytest.mark.parametrize(("larger", "bits"), [(2**18, 32), (2**19, 64)])
def test_the_narrow_ring_leaves_every_site_twelve_bits(larger, bits):
    model = {"w": np.zeros(1, np.float32)}
    updates = {site: {"w": np.float32([size])} for site, size in zip(SITES, [1, 1, larger], strict=False)}
    assert ring(play(model, updates), "w") == bits


def test_a_site_withdraws_if_under_eight_bits_would_be_left():
    model = {"w": np.zeros(1, np.float32)}

    def beside(larger):
        return {site: {"w": np.float32([size])} for site, size in zip(SITES, [1, 1, larger], strict=False)}

    assert play(model, beside(2.0**54), gone=[]).sums()["w"] == pytest.approx(2**54 / 3)
    with pytest.raises(Withdrawal, match="under 8 bits"):
        play(model, beside(2.0**55))


def test_buffers_and_float64_have_scales_of_their_own():
    model = {"w": np.zeros(9, np.float32), "d": np.zeros(9), "running_var": np.zeros(9, np.float32)}
    sizes = {"w": 1e-6, "d": 1e-20, "running_var": 1e9}
    updates = {site: {name: x + sizes[name] for name, x in model.items()} for site in SITES}
    round = play(model, updates, EXAMPLES)
    assert [ring(round, name) for name in model] == [32, 64, 64]
    for name, got in round.sums().items():
        np.testing.assert_allclose(got, updates["oslo"][name], rtol=1e-7 if name == "w" else 1e-15)


@pytest.mark.parametrize("sign", [1, -1])
def test_no_sum_wraps_when_every_value_is_at_its_bound(sign):
    peak = sign * np.nextafter(np.float32(1), np.float32(0))
    round = play({"w": np.zeros(3, np.float32)}, {site: {"w": np.full(3, peak)} for site in SITES[:4]})
    np.testing.assert_allclose(round.sums()["w"], peak, rtol=1e-8)


def test_unchanged_values_give_exactly_zero_and_announce_no_exponent():
    model = {
        "w": np.ones(5, np.float32),
        "empty": np.ones((0, 3), np.float32),
        "one": np.ones((), np.float32),
    }
    round = play(model, dict.fromkeys(SITES, model), EXAMPLES)
    assert [list(values) for values in round.sums().values()] == [[], [0], [0] * 5]
    assert round.open().rounding_bound == 0
    assert [offer.exponents for offer in round.encoding.offers] == [{}] * 5


def test_complex_weights_frozen_tensors_and_deltas():
    model = {"z": np.ones(2, np.complex64), "base": np.ones(2, np.float32)}
    updates = {site: {"z": np.complex64([place, 2j])} for place, site in enumerate(SITES)}
    spec = {"frozen": ["base"], "aggregator": {"type": "mean", "weighted": False}}
    sums = play(model, updates, EXAMPLES, spec=spec, delta=True).sums()
    assert list(sums) == ["z"]
    np.testing.assert_allclose(sums["z"], [2, 0, 0, 2], atol=1e-7)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("most", [1000, 2**63 - 1])
def test_integers_are_exact_at_the_ends_of_their_types(dtype, most):
    low, high = (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    model, update = {"n": np.array([low, high, 1, 0], dtype)}, {"n": np.array([high, low, 1, 1], dtype)}
    round = play(model, dict.fromkeys(SITES, update), dict.fromkeys(SITES, most), unshared=["bodo"])
    assert round.open().weight == 4 * most
    assert round.sums()["n"].tolist() == [4 * most * delta for delta in (high - low, low - high, 0, 1)]
    assert not any(offer.exponents for offer in round.encoding.offers)


def test_a_sum_of_floats_is_exact_and_announces_nothing():
    values = [[1e30, 0.1, -1e-20], [1.0, 0.2, 3e-21], [-1e30, 0.3, 1e9], [1e-9, -0.6, -1e9]]
    updates = {
        site: {"s": np.array(row), "n": np.int64([2**62])} for site, row in zip(SITES, values, strict=False)
    }
    round = play({}, updates, kind="analyse")
    assert round.sums()["s"].tolist() == [float(total) for total in exactly(values).sum(axis=0)]
    assert round.sums()["n"].tolist() == [2**64]
    assert not any(offer.exponents for offer in round.encoding.offers)


@pytest.mark.parametrize(
    ("of", "delta", "total"),
    [("deltas", False, 10), ("deltas", True, 15), ("uploads", False, 15), ("uploads", True, 20)],
)
def test_a_sum_takes_deltas_or_uploads_whichever_the_site_submits(of, delta, total):
    model = {"w": np.ones(1, np.float32), "n": np.ones(1, np.int32)}
    updates = {site: {name: 3 * x for name, x in model.items()} for site in SITES}
    sums = play(model, updates, EXAMPLES, spec={"aggregator": {"type": "sum", "of": of}}, delta=delta).sums()
    assert sums["w"].tolist() == sums["n"].tolist() == [total]


def test_a_site_clips_weights_and_buffers_as_one_vector():
    model = {"w": np.zeros(1, np.float32), "running_mean": np.zeros(1, np.float32), "n": np.int64([0])}
    large = {"w": np.float32([30]), "running_mean": np.float32([40]), "n": np.int64([90])}
    small = {"w": np.float32([0.5]), "running_mean": np.float32([0]), "n": np.int64([1])}
    filters = [{"type": "clip", "norm": 7}, {"type": "clip", "norm": 5.0}]
    sums = play(model, {"a": large, "b": large, "c": small}, spec={"filters": filters}).sums()
    assert (sums["w"][0], sums["running_mean"][0]) == pytest.approx((6.5 / 3, 8 / 3), rel=1e-7)
    assert sums["n"].tolist() == [181]


def test_under_privacy_no_norm_grows_and_nothing_is_announced():
    model = {"w": np.zeros(10_000, np.float32), "n": np.int64([0])}
    # Each value is just short of a whole number of steps, so rounding to nearest would lengthen the delta.
    updates = dict.fromkeys(SITES, model) | {
        "oslo": {"w": np.full(10_000, 3, np.float32), "n": np.int64([5])}
    }
    round = play(model, updates, EXAMPLES, spec={"privacy": {"clip_norm": 100 / 1024}})
    sums = round.sums()
    assert list(sums) == ["w"]
    assert (sums["w"] < 1 / 1024).all()
    assert (1 / 1024 - sums["w"] <= round.open().rounding_bound).all()
    assert not any(offer.exponents for offer in round.encoding.offers)


def test_privacy_of_records_changes_nothing():
    model = {"w": np.zeros(1, np.float32)}
    round = play(
        model, {site: {"w": np.float32([9])} for site in SITES}, spec={"privacy": {"unit": "record"}}
    )
    assert round.sums()["w"] == pytest.approx(9)


@pytest.mark.parametrize(
    ("model", "sent", "options", "message"),
    [
        (np.float32([0, 0]), np.float32([1, np.nan]), {}, "holds NaN"),
        (np.float32([0]), np.float32([-np.inf]), {}, "holds infinity"),
        (np.float16([0]), np.float32([1e5]), {}, "beyond the range of the model's type, float16"),
        (np.float32([-3e38]), np.float32([3e38]), {}, "a difference from the model"),
        (np.float64([0]), np.float64([1e36]), {"spec": SUM}, "could wrap"),
        (np.uint8([0]), np.int64([-1]), {}, "beyond the range of the model's type, uint8"),
        (np.int8([0]), np.int64([256]), {"delta": True}, "beyond the range of the model's type, int8"),
    ],
)
def test_what_is_not_finite_or_could_wrap_is_refused(model, sent, options, message):
    with pytest.raises(NotFinite, match=message) as refusal:
        play({"x": model}, {site: {"x": sent} for site in SITES}, **options)
    assert refusal.value.tensor == "x"


@pytest.mark.parametrize(
    "spec",
    [
        {"aggregator": {"type": "median"}},
        {"filters": [{"type": "zero", "norm": 1}]},
        {"filters": [{"type": "clip", "norm": "adaptive"}]},
        {"secure": {"min_sites": 1, "colluders": 0}},
        {"secure": {"min_sites": 3, "colluders": -2}},
        {"secure": True},
    ],
)
def test_a_spec_that_no_coordinator_would_store_is_refused(spec):
    model = {"w": np.zeros(1, np.float32)}
    with pytest.raises(Invalid, match="not that of a secure run"):
        play(model, dict.fromkeys(SITES, model), spec=spec)


@pytest.fixture(scope="module")
def large():
    model = {"w": np.zeros(2 * TILE + 5, np.float32), "n": np.zeros(TILE + 3, np.int64)}
    updates = {site: {"w": model["w"] + 0.5, "n": np.arange(TILE + 3) - 9} for site in SITES}
    return play(model, updates, gone=["bodo"]), updates["oslo"]


def test_tiles_can_be_opened_at_any_place_and_on_any_thread(large):
    round, update = large
    with ThreadPoolExecutor(2) as pool:
        for sums in pool.map(round.sums, [1001, 1 << 20]):
            np.testing.assert_allclose(sums["w"], 0.5, rtol=1e-8)
            np.testing.assert_array_equal(sums["n"], 4 * update["n"])


def test_an_upload_looks_uniform_though_all_its_values_are_equal(large):
    file = large[0].files["oslo"]
    data = np.frombuffer(file, np.uint8, offset=8 + int.from_bytes(file[:8], "little"))
    for lane in data.reshape(-1, 4).T:
        expected = len(lane) / 256
        assert ((np.bincount(lane, minlength=256) - expected) ** 2 / expected).sum() < 450  # p ≈ 1e-12


def test_float32_weights_take_no_more_room_than_in_the_clear():
    model = {"w": np.zeros((100, 100), np.float32)}
    round = play(model, trained(model, 1e-2), EXAMPLES)
    assert len(round.files["oslo"]) <= TensorFile(model).size + 100


def test_a_file_of_other_sharers_or_tensors_is_not_this_rounds(large):
    round, _ = large
    file = round.files["oslo"]
    header = read_header(lambda offset, length: file[offset : offset + length], len(file))
    round.encoding.check(header, round.sharers)
    with pytest.raises(Invalid, match="sharers"):
        round.encoding.check(header, round.sharers[1:])
    for change in ({"w": ("F32", (2 * TILE + 5,))}, {"more": ("U32", (1,))}):
        with pytest.raises(TensorMismatch, match=repr(*change)):
            round.encoding.check(build_header({**header.layout, **change}, header.metadata)[1], round.sharers)


@pytest.mark.parametrize(("kind", "owner"), [("seeds", "oslo"), ("mask_keys", "bodo")])
def test_a_wrong_share_names_the_owner_of_the_secret(kind, owner):
    model = {"w": np.zeros(1, np.float32)}
    round = play(model, dict.fromkeys(SITES, model), gone=["bodo"])
    round.reveals["bergen"][kind][owner] = "00" + "5a" * 32
    with pytest.raises(WrongShare, match=owner) as wrong:
        round.open()
    assert wrong.value.owner == owner
