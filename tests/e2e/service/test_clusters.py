"""The files in deploy/slurm and deploy/kubernetes, with the real programs."""

import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
import yaml

from programs import EXAMPLES, assert_no_sanitizer_report
from slurm import one_node_slurm

ROOT = EXAMPLES.parent
KUBERNETES = ROOT / "deploy/kubernetes"
TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def slurm():
    with one_node_slurm() as started:
        yield started


def test_slurm_array_tunes_a_job_and_gives_its_cores_back(cli, fleet, slurm, matmul):
    if int(slurm.call("sinfo", "--noheader", "--format=%Y")) < 2:
        pytest.skip("two runners need two cores")
    trials = 16
    (cli.folder / "the token").write_text(f"{TOKEN}\n")
    daemon = fleet.daemon("--no-local", token=TOKEN)

    def start_runners(*options):
        slurm.call(
            *("sbatch", "--array=1-2", "--cpus-per-task=1", "--mem=0", ROOT / "deploy/slurm/runners.sbatch"),
            *(daemon.url, cli.folder / "the token", *options),
            cwd=cli.folder,
            env=slurm.environment | {"TUNED_RUNNER": str(cli.build / "tuned-runner")},
        )

    def have_joined():
        assert "FAILED" not in slurm.states(), [log.read_text() for log in cli.folder.glob("*.log")]
        return len(daemon.runners()) == 2

    start_runners()
    slurm.wait_until(have_joined)
    first, second = daemon.runners()
    assert not set(first["cpus"]) & set(second["cpus"])
    report = daemon.wait_for_end(daemon.submit(matmul, "--trials", trials, "--threads", 1))
    assert (report["state"], report["trials_done"]) == ("done", trials)
    assert cli.failures() == []

    slurm.call("scancel", "--name=tuned-runner")
    slurm.wait_until(lambda: slurm.states() == ["CANCELLED"] * 2)
    assert daemon.runners() == []  # they said goodbye

    start_runners("--idle-exit", "1s")
    slurm.wait_until(lambda: not slurm.call("squeue", "--noheader"))
    assert sorted(slurm.states()) == ["CANCELLED"] * 2 + ["COMPLETED"] * 2
    logs = [log.read_text() for log in cli.folder.glob("tuned-runner-*_*.log")]
    assert len(logs) == 4
    assert_no_sanitizer_report("".join(logs))


def manifests():
    """By kind."""
    listed = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    return {
        item["kind"]: item for name in listed for item in yaml.safe_load_all((KUBERNETES / name).read_text())
    }


def pod_of(workload):
    pod = workload["spec"]["template"]["spec"]
    [container] = pod["containers"]
    return pod, container


def mount(workload, secrets, root):
    """Lays out a pod's volumes under `root`, and returns its arguments with their paths moved there."""
    pod, container = pod_of(workload)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for place in container["volumeMounts"]:
        folder = root / place["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        if secret := volumes.get(place["name"], {}).get("secret"):
            files = secrets[secret["secretName"]]
            for item in secret.get("items", [{"key": key, "path": key} for key in files]):
                (folder / item["path"]).write_text(files[item["key"]])
                (folder / item["path"]).chmod(secret.get("defaultMode", 0o644))
    return [word.replace("=/", f"={root}/") for word in container["args"]]


@pytest.fixture
def secrets(cli):
    """As docs/clusters.md makes them, but for this machine's address."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is missing: run scripts/setup test")
    manual = (ROOT / "docs/clusters.md").read_text().replace("\\\n", "")
    [command] = re.findall(r"^openssl req .*", manual, re.MULTILINE)
    cli.call("sh", "-c", command.replace("DNS:localhost", "IP:127.0.0.1"))
    certificate, key = (cli.folder / "tls.crt").read_text(), (cli.folder / "tls.key").read_text()
    return {
        "tuned-token": {"token": TOKEN},
        "tuned-tls": {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate},
    }


def test_kubernetes_pods_work_with_their_own_arguments_and_volumes(cli, fleet, secrets, matmul):
    found = manifests()
    _, container = pod_of(found["StatefulSet"])
    [port], [service_port] = container["ports"], found["Service"]["spec"]["ports"]
    arguments = mount(found["StatefulSet"], secrets, cli.folder / "daemon")
    arguments.remove(f"--listen=0.0.0.0:{port['containerPort']}")
    daemon = fleet.daemon(command=arguments, ca_file="tls.crt")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        request = container[probe]["httpGet"]
        assert (request["scheme"].lower(), request["port"]) == (urlsplit(daemon.url).scheme, port["name"])
        assert daemon.request("GET", request["path"], headers={"Host": "10.1.2.3:9190"}).status == 200
    assert daemon.request("GET", "/v1/jobs").status == 401

    assert service_port["targetPort"] == port["name"]
    assert (
        found["Service"]["spec"]["selector"] == found["StatefulSet"]["spec"]["template"]["metadata"]["labels"]
    )
    arguments = mount(found["Deployment"], secrets, cli.folder / "runner")
    arguments.remove(f"--server=https://{found['Service']['metadata']['name']}:{service_port['port']}")
    assert not list((cli.folder / "runner").rglob("*.key"))
    fleet.start("tuned-runner", *arguments, "--server", daemon.url)

    daemon.token = daemon.environment["TUNED_TOKEN"] = TOKEN
    assert daemon.wait_for_end(daemon.submit(matmul, "--trials", 4))["state"] == "done"
    assert daemon.stop() == 0
    assert (cli.folder / "daemon/var/lib/tuned/tuned.db").exists()


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
def test_kubernetes_pods_get_whole_cores_of_their_own(kind):
    _, container = pod_of(manifests()[kind])
    assert container["resources"]["requests"] == container["resources"]["limits"]
    assert container["resources"]["limits"]["cpu"].isdigit()


@pytest.mark.parametrize(("stage", "program"), [("runner", "tuned-runner"), ("daemon", "tuned")])
def test_image_installs_the_libraries_that_its_program_links(cli, stage, program):
    if not shutil.which("dpkg-query"):
        pytest.skip("the images are Debian's, and this machine is not")
    [text] = [
        part for part in (KUBERNETES / "Dockerfile").read_text().split("\nFROM ") if f" AS {stage}\n" in part
    ]
    linked = re.findall(r"NEEDED +(\S+)", cli.call("objdump", "-p", cli.build / program).stdout)
    owners = cli.call("dpkg-query", "--search", *(f"*/{name}" for name in linked)).stdout
    # The images are of Debian 12. Debian 13 has put "t64" after some of the same packages' names.
    needed = {
        line.split(":")[0].removesuffix("t64")
        for line in owners.splitlines()
        if f"/{os.uname().machine}-linux-gnu/" in line
    }
    assert "libglib2.0-0" in needed
    in_every_debian = {"libc6", "libgcc-s1"}
    assert needed - in_every_debian <= set(text.split())
