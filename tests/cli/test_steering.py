def test_a_stuck_run_is_freed_finished_extended_and_compared(cli, embedded, finished):
    run = embedded.new_run(sites=["a", "b", "c"], rounds=5, config={"lr": 0.5})
    for site in "ab":
        task = embedded.task(run, site)
        task.submit(task.weights(), examples=1, metrics={"loss": 2})
    assert "From now on" in cli(f"runs change {run.name} --sites a,b --now").stdout
    embedded.ended(run, 1)
    assert "is finished" in cli(f"runs finish {run.name}").stdout
    assert cli.json(f"runs extend {run.name} --rounds 3")["total_rounds"] == 3

    found = cli.json(f"runs compare {run.name} {finished.name}")
    assert found["differences"]["config.lr"] == {run.name: 0.5, finished.name: None}
    assert "sites" not in found["differences"]
    assert found["curves"]["training/loss"] == {run.name: [[1, 2]], finished.name: [[1, 0.5], [2, 0.25]]}
    assert found["curves"]["evaluation/accuracy"] == {finished.name: [[1, 0.75], [2, 0.5]]}
    rows = cli.rows(f"runs compare {run.name} {finished.name}")
    assert (rows["rounds"], rows[run.name][0], rows[finished.name][0]) == (["3", "2"], "█", "▂▁")
    assert "at least two" in cli(f"runs compare {run.name} {run.name}", code=1).stderr
