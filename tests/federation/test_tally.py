import itertools
from functools import reduce

from fedmill.federation import tally


def total(answers):
    return reduce(lambda sums, answer: tally.add(sums, *answer), answers, {})


def test_a_mean_is_exact_in_any_order():
    answers = [({"m": 1e308}, 7), ({"m": 0.3}, 1), ({"m": -1e308}, 7)]
    assert {tally.means(total(order))["m"] for order in itertools.permutations(answers)} == {0.3 / 15}


def test_a_site_counts_only_for_the_metrics_that_it_has():
    sums = total([({"loss": 1, "auc": 0.5}, 1), ({"loss": 3, "auc": None}, 3), ({}, 100)])
    assert (tally.means(sums), tally.site_count(sums, "auc")) == ({"auc": 0.5, "loss": 2.5}, 1)


def test_taking_a_site_out_undoes_it():
    first, second = ({"loss": 0.1}, 3), ({"loss": 0.7, "auc": 0.9}, 5)
    assert tally.add(total([first, second]), *second, sign=-1) == total([first])
