"""Real Kubernetes, with jaxrun as each pod's first process."""

import json
import subprocess
import sys

from support import manual
from support.jobs import PROGRAM, PSUM, ROOT
from support.tasks import TOKEN, psum_hosts

PATIENCE = "170s"


def kubectl(*args, **options):
    return subprocess.run(
        ["kubectl", *args], check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


class IndexedJob:
    def __init__(self, jaxrun, name, *args):
        self.jaxrun, self.name = jaxrun, name
        env = {name: jaxrun.env[name] for name in ("JAX_PLATFORMS", "GCE_METADATA_IP")} | {
            "JAXRUN_TOKEN": TOKEN
        }
        container = {
            "name": "main",
            "image": "testbed/host:local",
            "workingDir": str(jaxrun.folder),
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "command": [
                str(word) for word in (PROGRAM, "-N", 3, "--python", sys.executable, *args)
            ],
        }
        pod = {"subdomain": name, "restartPolicy": "Never", "containers": [container]}
        # A limit for each index keeps the failed pods, with their logs.
        job = {
            "completionMode": "Indexed",
            "completions": 3,
            "parallelism": 3,
            "backoffLimitPerIndex": 0,
            "template": {"spec": pod},
        }
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {"job-name": name},
        }
        for version, kind, spec in [("v1", "Service", service), ("batch/v1", "Job", job)]:
            manifest = {
                "apiVersion": version,
                "kind": kind,
                "metadata": {"name": name},
                "spec": spec,
            }
            kubectl("apply", "-f", "-", input=json.dumps(manifest))

    def wait(self, condition):
        kubectl("wait", f"job/{self.name}", "--for", condition, "--timeout", PATIENCE)

    def pods(self):
        pods = json.loads(kubectl("get", "pods", "-l", f"job-name={self.name}", "-o", "json"))[
            "items"
        ]
        return sorted(pods, key=lambda pod: pod["spec"]["hostname"])

    def endings(self):
        return [pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in self.pods()]

    def logs(self):
        return "".join(kubectl("logs", pod["metadata"]["name"]) for pod in self.pods())


def test_a_psum_with_only_the_count_given(jaxrun):
    job = IndexedJob(jaxrun, "psum", PSUM)
    job.wait("condition=Complete")
    assert psum_hosts(job.logs(), 3) == ["psum-0", "psum-1", "psum-2"]
    assert [ending.get("message") for ending in job.endings()] == [None] * 3


def test_the_summary_is_in_the_termination_log(jaxrun):
    script = jaxrun.jax_script(
        "all_reduce()\nif RANK == 2: raise ValueError('bad batch')\nall_reduce()"
    )
    job = IndexedJob(jaxrun, "fail", script)
    job.wait("condition=Failed")
    endings = job.endings()
    assert [ending["exitCode"] for ending in endings] == [1] * 3
    assert endings[0]["message"].startswith("jaxrun: rank 2 on fail-2 failed first")
    assert all("ValueError: bad batch" in ending["message"] for ending in endings)


def test_a_deleted_pod_makes_every_rank_save(jaxrun):
    script = jaxrun.script("""
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        print("training")
        signal.sigwait({signal.SIGTERM})
        open(f"saved-{os.environ['JAXRUN_RANK']}", "w")
    """)
    job = IndexedJob(jaxrun, "stop", script)
    job.wait("jsonpath={.status.ready}=3")
    names = [pod["metadata"]["name"] for pod in job.pods()]
    for name in names:
        jaxrun.spawn("kubectl", "logs", "-f", name).expect("training", patience=170)
    kubectl("delete", "pod", names[1])
    job.wait("condition=Failed")
    assert len(list(jaxrun.folder.glob("saved-*"))) == 3
    assert [ending["exitCode"] for ending in job.endings()] == [143, 143]


def test_the_manuals_job(jaxrun):
    page = ROOT / "docs/kubernetes.md"
    (command,) = manual.commands_in(page)
    manual.check(jaxrun, command)
    manifest = manual.blocks(page, "yaml")[0].replace(
        "[jaxrun,", f"[{PROGRAM}, --python, {sys.executable},"
    )
    place = f"testbed/host:local\n        workingDir: {jaxrun.folder}"
    kubectl("apply", "-f", "-", input=manifest.replace("IMAGE", place))
    kubectl("wait", "job/train", "--for", "condition=Complete", "--timeout", PATIENCE)
    assert kubectl("logs", "-l", "job-name=train").count("trained as rank") == 3
