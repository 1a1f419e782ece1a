"""The files in docker/ are valid, and agree with each other and with the binary."""

import json
import re

import yaml

from harness.programs import output_of, promtool, require
from harness.server import ROOT, run_tensord

DOCKER = ROOT / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
PORT = int(re.search(r"TENSORD_PORT=(\d+)", DOCKERFILE)[1])
NOTICE_SECONDS = 5


def compose(*files):
    """The services, as compose understands them."""
    options = [word for file in files for word in ("--file", DOCKER / file)]
    arguments = ["--env-file", "/dev/null", *options, "config", "--format", "json"]
    # A developer's own variables, such as PUBLISH, would change the answer.
    command = ["env", "-i", "TENSORD_API_KEY=secret", require("docker-compose")]
    printed = output_of(*command, *arguments)
    return json.loads(printed)["services"]


def manifests():
    folder = DOCKER / "kubernetes"
    files = yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
    assert {*files, "kustomization.yaml"} == {path.name for path in folder.iterdir()}
    documents = (yaml.safe_load((folder / file).read_text()) for file in files)
    return {document["kind"]: document for document in documents}


def seconds(text):
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)([hms])", text))


def test_every_variable_that_is_set_is_one_that_tensord_reads():
    files = [DOCKER / "Dockerfile", *DOCKER.rglob("*.yaml")]
    used = set(re.findall(r"TENSORD_[A-Z_]+", "".join(file.read_text() for file in files)))
    assert used and used <= set(re.findall(r"TENSORD_[A-Z_]+", run_tensord("--help").stdout))


def test_the_image_is_built_from_all_that_the_package_holds():
    included = json.loads(re.search(r"^include = (.*)", (ROOT / "Cargo.toml").read_text(), re.M)[1])
    needed = {"Cargo.toml", "Cargo.lock", *(path.split("/")[1] for path in included)}
    copies = re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.M)
    assert needed == set(" ".join(copies).split())
    assert needed == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))


def test_compose_gives_nginx_the_replicas_that_it_expects():
    replicas = compose("compose.yaml")
    balancer = replicas.pop("balancer")
    expected = re.findall(r"^server (\S+)", (DOCKER / "nginx/replicas.conf").read_text(), re.M)
    addresses = [replica["networks"]["default"]["ipv4_address"] for replica in replicas.values()]
    assert [f"{address}:{PORT}" for address in addresses] == expected
    assert balancer["depends_on"].keys() == replicas.keys()
    assert f"listen {balancer['ports'][0]['target']};" in (DOCKER / "nginx/listen.conf").read_text()

    store = re.search(r"TENSORD_STORE=(\S+)", DOCKERFILE)[1]
    for replica in replicas.values():
        (volume,) = replica["volumes"]
        assert volume["source"] == "store" and store.startswith(f"{volume['target']}/")
        assert "ports" not in replica
        longest = seconds(replica["environment"]["TENSORD_MAX_TIMEOUT"])
        assert seconds(replica["stop_grace_period"]) > NOTICE_SECONDS + longest


def test_the_gpu_override_reaches_every_replica():
    replicas = compose("compose.yaml", "compose.gpu.yaml")
    del replicas["balancer"]
    assert f" AS {replicas['tensord-1']['build']['target']}\n" in DOCKERFILE
    for replica in replicas.values():
        (device,) = replica["deploy"]["resources"]["reservations"]["devices"]
        assert (replica["image"], device["capabilities"]) == ("tensord:cuda", ["gpu"])
        assert replica["environment"]["TENSORD_API_KEY"] == "secret"


def test_the_manifests_select_the_pods():
    kinds = manifests()
    deployment = kinds["Deployment"]
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert deployment["spec"]["selector"]["matchLabels"] == labels
    assert kinds["Service"]["spec"]["selector"] == labels
    assert kinds["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    target = kinds["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == deployment["metadata"]["name"]


def test_a_pod_starts_passes_its_probes_and_has_time_to_drain(launch, tmp_path):
    pod = manifests()["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["enableServiceLinks"] is False
    (port,) = container["ports"]
    assert port["containerPort"] == PORT

    supplied = {"TENSORD_API_KEY": "secret", "TENSORD_STORE": tmp_path, "TENSORD_THREADS": 2}
    env = {it["name"]: it.get("value") or supplied[it["name"]] for it in container["env"]}
    assert pod["terminationGracePeriodSeconds"] > NOTICE_SECONDS + seconds(
        env["TENSORD_MAX_TIMEOUT"]
    )
    client = launch("--gpu", "off", env=env).client
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
        assert container[probe]["httpGet"]["port"] == port["name"]
        assert client.get(container[probe]["httpGet"]["path"]).status_code == 200


def test_the_alerts_pass_their_rule_tests_and_each_has_one():
    folder = DOCKER / "monitoring"
    assert "SUCCESS" in promtool("test", "rules", folder / "alerts.test.yaml")
    alerts = re.findall(r"alert: (\w+)", (folder / "alerts.yaml").read_text())
    tested = re.findall(r'alertname="(\w+)"', (folder / "alerts.test.yaml").read_text())
    assert set(alerts) == set(tested)


def test_every_query_of_the_dashboard_parses(tmp_path):
    panels = json.loads((DOCKER / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"query_{index}", "expr": query.replace("$__rate_interval", "1m")}
        for index, query in enumerate(queries)
    ]
    file = tmp_path / "rules.yaml"
    file.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in promtool("check", "rules", file)
