from tests.privacy.reference import STEPS, by_record, new_sites


def test_the_statement_is_one_page_with_all_that_epsilon_follows_from(cli, embedded):
    run = embedded.new_run(privacy=by_record(), evaluate={})
    embedded.play(run, {"a": [1, 1], "b": [1, 1]}, dp_steps=STEPS, metrics={"loss": 1})
    page = cli(f"privacy {run.name}").stdout
    for words in (
        "One record is added",
        "cannot check a site's declaration",
        "count of examples",
        "loss",
        "reports",
    ):
        assert words in page
    assert len(page.splitlines()) < 45
    rows = cli.rows(f"privacy {run.name}")
    assert (rows["Secure"], rows["Delta"], rows["a"][1:]) == (["off"], ["1e-05"], ["1.1", "0.02", "100"])
    assert 0 <= float(rows["Epsilon"][0]) - run.refresh().epsilon < 0.001
    assert cli.json(f"privacy {run.name}") == dict(run.privacy())


def test_a_sites_ledger_and_a_runs_ancestry_show_what_had_no_guarantee(cli, embedded):
    (site,) = new_sites(1)
    plain = embedded.new_run(sites=[site])
    embedded.play(plain, {site: [1, 1]})
    private = embedded.new_run(plain.model(), sites=[site], privacy={"noise_multiplier": 1, "clip_norm": 1})
    embedded.play(private, {site: [1, 1]})
    assert "has no differential privacy" in cli(f"privacy {plain.name}").stdout
    plain.delete()
    rows = cli.rows(f"sites privacy {site}")
    assert rows[plain.name] == ["default", "no", "guarantee", "deleted"]
    assert rows[private.name] == ["default", "site", "4.378", "1e-05"]
    assert rows["Each"][:3] == ["site", "epsilon", "4.378"]
    for command in ("runs show", "privacy"):
        assert "an ancestor was not private" in cli(f"{command} {private.name}").stdout
    cli("sites privacy nobody", code=4)
