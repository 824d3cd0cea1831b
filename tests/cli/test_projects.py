def test_a_project_from_its_creation_to_its_deletion(cli, embedded, monkeypatch):
    embedded.token("a")
    assert "Not enrolled yet: cli-later" in cli("projects create cli-study --sites 'a, cli-later;'").stderr
    token = cli("tokens create cli-lead --role lead --project cli-study").stdout.strip()
    assert cli.rows("tokens list")["cli-lead"][:2] == ["lead", "cli-study"]
    run = embedded.new_run(project="cli-study", sites="*")
    assert [found["name"] for found in cli.json("runs list --project cli-study")] == [run.name]
    assert "cli-study" in cli.rows("runs list")[run.name]
    assert run.name in cli("projects show cli-study").stdout
    assert "out of reach" in cli("projects change cli-study --remove cli-later").stderr
    assert cli.json("projects change cli-study --add b")["sites"] == ["a", "b"]
    assert "has no site 'z'" in cli("projects change cli-study --remove z", code=1).stderr
    assert "project.changed" in cli("events --project cli-study").stdout

    with monkeypatch.context() as as_lead:
        as_lead.setenv("FEDMILL_TOKEN", token)
        assert list(cli.rows("projects list")) == ["PROJECT", "cli-study"]
        assert "role admin" in cli("projects delete cli-study", code=3).stderr
        cli(f"runs cancel {run.name}")
        cli(f"runs delete {run.name}")
    cli("projects delete cli-study")
    assert "revoked" in cli.rows("tokens list")["cli-lead"]
