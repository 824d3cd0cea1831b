from examples.hostile_sites.hostile_sites import compare


def test_on_real_data_the_mean_collapses_and_the_robust_rules_learn():
    curves = compare(rounds=6)
    peaceful, attacked = curves.pop("mean")
    assert peaceful[-1] > 0.9
    assert attacked[-1] < 0.2
    assert min(attacked[-1] for _, attacked in curves.values()) > 0.88
