"""The Helm chart renders to valid Kubernetes objects that refer to one another rightly."""

import json
import re
import subprocess
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml
from typer.testing import CliRunner

from fedmill.cli.commands import app
from tests.support.programs import ROOT, require

CHART = ROOT / "deploy/helm/fedmill"
KUBERNETES = ["1.30", kubernetes_validate.utils.latest_version()]
LEAST = {
    "image": {"repository": "example/fedmill"},
    "existingSecret": "settings",
    "storageUrl": "s3://bucket",
}
AWKWARD = 'a: "b" #c\n{{ d }}'
EVERYTHING = LEAST | {
    "image": {"repository": "example/fedmill", "tag": "7", "pullSecrets": ["pull"]},
    "env": {"AWS_ALLOW_HTTP": True, "NOTE": AWKWARD},
    "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "serviceAccount": {"annotations": {"role": AWKWARD}},
    "coordinator": {
        "nodeSelector": {"pool": "front"},
        "tls": {"secretName": "tls", "clientCertificates": True},
        "ingress": {"host": "fedmill.example.org", "className": "edge", "tlsSecretName": "edge"},
    },
    "workers": {"cpu": None, "gpu": {"replicas": 3}, "big-memory-pool": {"threads": 32}},
}
both_values = pytest.mark.parametrize("values", [LEAST, EVERYTHING], ids=["least", "everything"])


def helm(*arguments, values):
    argv = [require("helm"), *arguments, CHART, "--values", "-"]
    return subprocess.run(argv, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="fedmill"):
    result = helm("template", release, "--kube-version", "1.30.0", values=values)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.safe_load_all(result.stdout))
    return {(item["kind"], item["metadata"]["name"].removeprefix("fedmill-")): item for item in objects}


def pods(objects):
    return {
        name: item["spec"]["template"]
        for (kind, name), item in objects.items()
        if kind in ("Deployment", "Job")
    }


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


@both_values
def test_helm_lint_finds_nothing(values):
    result = helm("lint", "--strict", values=values)
    assert result.returncode == 0, result.stdout + result.stderr


@both_values
@pytest.mark.parametrize("kubernetes", KUBERNETES)
def test_every_object_passes_the_strict_schema(values, kubernetes):
    objects = render(values)
    assert len(objects) >= 7
    for item in objects.values():
        kubernetes_validate.validate(item, kubernetes, strict=True)  # Raises for an unknown kind too.


@both_values
def test_selectors_mounts_ports_and_accounts_name_what_exists(values):
    objects = render(values)
    for (kind, name), item in objects.items():
        if selector := item.get("spec", {}).get("selector"):
            wanted = selector.get("matchLabels", selector).items()
            chosen = [
                key for key, pod in pods(objects).items() if wanted <= pod["metadata"]["labels"].items()
            ]
            assert chosen == [name], kind
    for name, pod in pods(objects).items():
        main = container(pod)
        assert {m["name"] for m in main["volumeMounts"]} == {v["name"] for v in pod["spec"]["volumes"]}
        probes = [probe for key, probe in main.items() if key.endswith("Probe") and "exec" not in probe]
        probed = {(probe.get("httpGet") or probe["tcpSocket"])["port"] for probe in probes}
        assert probed == {port["name"] for port in main.get("ports", [])}
        # The hook runs before the release's account exists.
        assert pod["spec"].get("serviceAccountName") == (None if name == "migrate" else "fedmill-server")
    assert ("ServiceAccount", "server") in objects


def test_each_pod_gets_the_secrets_that_it_needs_and_no_more():
    def needed(pod):
        keys = [entry["valueFrom"]["secretKeyRef"] for entry in container(pod)["env"] if "valueFrom" in entry]
        return {key["key"].removeprefix("FEDMILL_") for key in keys if not key.get("optional")}

    assert {name: needed(pod) for name, pod in pods(render(LEAST)).items()} == {
        "coordinator": {"DATABASE_URL", "BROKER_URL", "ADMIN_TOKEN"},
        "worker-cpu": {"DATABASE_URL", "BROKER_URL"},
        "worker-gpu": {"DATABASE_URL", "BROKER_URL"},
        "migrate": {"DATABASE_URL"},
    }


def test_the_migration_runs_before_installs_and_upgrades():
    job = render(LEAST)["Job", "migrate"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"


def test_pools_can_be_added_changed_and_removed():
    assert render(LEAST)["Deployment", "worker-gpu"]["spec"]["replicas"] == 0
    objects = render(EVERYTHING)
    assert set(pods(objects)) == {"coordinator", "migrate", "worker-gpu", "worker-big-memory-pool"}
    assert objects["Deployment", "worker-gpu"]["spec"]["replicas"] == 3
    gpu, big = (container(pods(objects)[name]) for name in ["worker-gpu", "worker-big-memory-pool"])
    assert (gpu["image"], gpu["resources"]["limits"]) == ("example/fedmill:7-cuda", {"nvidia.com/gpu": 1})
    assert "--device=cuda:0" in gpu["args"]
    assert big["image"] == "example/fedmill:7"
    assert {"--device=cpu", "--threads=32"} <= set(big["args"])


def test_values_stay_text():
    env = container(pods(render(EVERYTHING))["coordinator"])["env"]
    assert {"name": "NOTE", "value": AWKWARD} in env
    assert {"name": "AWS_ALLOW_HTTP", "value": "true"} in env


def test_the_longest_release_name_gives_names_that_kubernetes_takes():
    objects = render(EVERYTHING, release="r" * 53)
    assert len(objects) == len(render(EVERYTHING))
    assert max(len(name) for _, name in objects) <= 63


def test_the_default_image_is_this_release():
    assert container(pods(render(LEAST))["coordinator"])["image"] == f"example/fedmill:{version('fedmill')}"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"image": {}}, "image.repository"),
        ({"existingSecret": ""}, "existingSecret"),
        ({"storageUrl": ""}, "storageUrl"),
        ({"storageUrl": "file:///data"}, "storageUrl"),
        ({"coordinator": {"replica": 3}}, "replica"),
        ({"coordinator": {"tls": {"clientCertificates": True}}}, "secretName"),
        ({"workers": {"gpu": {"device": "gpu"}}}, "device"),
    ],
)
def test_a_missing_or_wrong_value_is_refused_by_name(change, named):
    result = helm("template", "fedmill", values=LEAST | change)
    assert result.returncode != 0
    assert named in result.stderr


def test_the_values_in_the_manual_render_valid_objects():
    first, pools = map(
        yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deployment.md").read_text())
    )
    assert set(pods(render(first | pools))) == {"coordinator", "migrate", "worker-cpu", "worker-large"}
    for item in [*render(first).values(), *render(first | pools).values()]:
        for kubernetes in KUBERNETES:
            kubernetes_validate.validate(item, kubernetes, strict=True)


def test_fedmill_knows_every_command_and_flag_that_the_pods_use():
    def parses(arguments):
        return CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0

    found = {name: container(pod) for name, pod in pods(render(EVERYTHING)).items()}
    probe = found["worker-gpu"]["readinessProbe"]["exec"]["command"]
    for arguments in [probe[1:], *(found[name]["args"] for name in ["coordinator", "migrate", "worker-gpu"])]:
        assert parses(arguments), arguments
    assert not parses(["worker", "--no-such-flag"])
