"""What `submit` prints and refuses, where that needs no cluster. No engine's client is on PATH."""

import json
import re

import pytest
import yaml
from support.jobs import ROOT
from support.submitting import AWKWARD

NO_CLIENTS = {"PATH": "/nonexistent"}
K8S = ("k8s", "--image", "img")


def submit(jaxrun, *args, env=None):
    return jaxrun.run("submit", *args, env=NO_CLIENTS | (env or {}))


def objects(jaxrun, *args, env=None):
    job = submit(jaxrun, *K8S, "--dry-run", *args, env=env)
    assert job.status == 0, job
    return list(yaml.safe_load_all(job.out))


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ((), 2, "needs an engine"),
        (("lsf", "main.py"), 2, "unknown engine 'lsf'"),
        (("-N", "2", "slurm"), 2, "the engine comes first"),
        (("slurm",), 2, "nothing to run"),
        (("slurm", "main.py"), 2, "cannot find 'sbatch'"),
        (("slurm", "absent.py"), 127, "absent.py"),
        (("slurm", "--image", "x", "main.py"), 2, "submit slurm does not take --image"),
        (("slurm", "--hosts", "a", "main.py"), 2, "does not take --hosts"),
        (("slurm", "--dry-run", "--name", "a\nb", "main.py"), 2, "line break"),
        (("slurm", "--dry-run", "--sbatch-arg", "4G", "main.py"), 2, "not an option"),
        (("slurm", "--dry-run", "-N2", "-n3", "main.py"), 2, "does not divide evenly"),
        (("slurm", "--dry-run", "--prng", "dice", "main.py"), 2, "dice"),
        (("slurm", "--dry-run", "--env", "JAXRUN_TOKEN=x", "main.py"), 2, "jaxrun's own"),
        (("k8s", "main.py"), 2, "--image"),
        ((*K8S, "main.py"), 2, "cannot find 'kubectl'"),
        ((*K8S, "--name", "My_Job", "main.py"), 2, "forbids the name"),
        ((*K8S, "--name", "1st", "main.py"), 2, "forbids the name"),
        ((*K8S, "-N11", "--name", "x" * 61, "main.py"), 2, "up to 60"),
        ((*K8S, "--namespace", "a b", "main.py"), 2, "forbids the namespace"),
        ((*K8S, "--tpu-type", "v9-8", "main.py"), 2, "unknown TPU type"),
        ((*K8S, "--tpu-type", "v4-32", "-N3", "main.py"), 2, "1 slice of 4 hosts"),
        ((*K8S, "--tpu-type", "v4-8", "--gpus-per-node", "1", "main.py"), 2, "contradicts"),
        ((*K8S, "--num-slices", "2", "-N3", "main.py"), 2, "among 2 slices"),
        ((*K8S, "main.py", "caf\udce9"), 2, "not UTF-8"),
        (("ray", "main.py"), 2, "neither --address nor RAY_ADDRESS"),
        (("ray", "--address", "ray://127.0.0.1:10001", "main.py"), 2, "Jobs API"),
        (("ray", "--working-dir", "absent", "main.py"), 2, "cannot use --working-dir"),
        (("tpu", "main.py"), 2, "--tpu NAME"),
        (("tpu", "--tpu", "a", "--tpu", "a", "main.py"), 2, "given twice"),
        (("tpu", "--tpu", "a", "main.py"), 2, "cannot find 'gcloud'"),
    ],
)
def test_bad_input(jaxrun, args, status, words):
    jaxrun.script("")
    job = submit(jaxrun, *args)
    assert (job.status, job.out, len(job.said)) == (status, "", 2) and words in job.err, job


def test_each_engines_help_has_its_own_options(jaxrun):
    assert "submit slurm" in submit(jaxrun, "--help").out
    text = submit(jaxrun, "ray", "--help").out
    assert "  --slice " in text and "  --log-dir " in text and "  --partition " not in text


def test_the_batch_script(jaxrun):
    options = ["-n8", "--nproc-per-node=2", "--time", "90m", "--gpus-per-node", 2, "--grace", "2m"]
    options += ["--sbatch-arg", "--exclusive", "--sbatch-arg=--mem 4G", "--name", 'a "b" #c']
    text = submit(jaxrun, "slurm", "--dry-run", *options, "main.py", *AWKWARD).out
    directives = re.findall(r"^#(?:SBATCH|PBS) (.*)", text, re.MULTILINE)
    assert directives[:6] == [
        r'--job-name="a \"b\" #c"',
        "--time=1:30:00",
        "--nodes=4",
        "--ntasks-per-node=1",
        "--gpus-per-node=2",
        "--signal=TERM@130",
    ]
    assert directives[-2:] == ["--exclusive", "--mem=4G"] and "\r\n" not in text


def test_yaml_and_json_say_the_same(jaxrun):
    args = ("--name", "same", "--env", "KEY", "--", "echo", *AWKWARD, "1e3", "0x1", "~", "a: b")
    env = {"KEY": "".join(AWKWARD)}
    fields = json.loads(submit(jaxrun, *K8S, "--dry-run", "--json", *args, env=env).out)
    assert objects(jaxrun, *args, env=env) == fields["objects"]
    assert fields["objects"][0]["stringData"] == env | {"JAXRUN_TOKEN": "FILL-IN-A-TOKEN"}


@pytest.mark.parametrize("script", ["src/Train_Big.py", "9.py", "語", "-" * 9 + "x" * 99])
def test_a_name_is_made_from_any_script(jaxrun, script):
    name = objects(jaxrun, "--", script)[0]["metadata"]["name"]
    assert re.fullmatch(r"(train-big|job|x{30})-[0-9a-f]{6}", name)


def test_each_tpu_type_gets_its_topology_and_hosts(jaxrun):
    rows = [row.split(",") for row in (ROOT / "tests/cases/tpu_types.csv").read_text().split("\n")]
    rows = [row for row in rows[1:-1] if row[1] not in ("v2", "v3")]
    assert len(rows) > 200
    for kind, _, topology, chips, hosts, *_ in rows:
        spec = objects(jaxrun, "--tpu-type", kind, "main.py")[2]["spec"]
        pod = spec["template"]["spec"]
        per_host = pod["containers"][0]["resources"]["limits"]["google.com/tpu"]
        assert (spec["completions"], per_host * int(hosts)) == (int(hosts), int(chips)), kind
        assert pod["nodeSelector"]["cloud.google.com/gke-tpu-topology"] == topology, kind
