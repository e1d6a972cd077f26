"""Four hosts, described as TPU workers, each with a mock metadata server of its own."""

import json
import sys

import pytest
from support import machines
from support.jobs import PROGRAM, ROOT
from support.tasks import TOKEN, statuses

SHOW = "import json, os; print(json.dumps(dict(os.environ)))"


def start_worker(jaxrun, number, attributes, *args):
    host = f"node{number}"
    mock = jaxrun.spawn(
        "on", host, sys.executable, ROOT / "tests/support/machines.py", json.dumps(attributes)
    )
    (address,) = mock.expect(r"(127\S+)\n")
    env = machines.tpu_host(jaxrun.folder / host, metadata=address)
    env |= {"JAX_PLATFORMS": None, "JAXRUN_TOKEN": TOKEN}
    return jaxrun.spawn(
        "on", host, PROGRAM, "--tag", "never", *args, "--", "python", "-c", SHOW, env=env
    )


def variables_by_rank(jobs):
    assert statuses(jobs) == [0] * len(jobs), jobs
    found = [json.loads(line) for job in jobs for line in job.out.splitlines()]
    return sorted(found, key=lambda env: int(env["JAXRUN_RANK"]))


@pytest.mark.parametrize("told_by", ["metadata", "flags"])
def test_two_slices_of_two_workers(jaxrun, told_by):
    jobs = []
    for slice_id, worker in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        hosts = [f"10.77.0.{2 * slice_id + i}" for i in (1, 2)]
        facts = {
            "MEGASCALE_NUM_SLICES": 2,
            "MEGASCALE_SLICE_ID": slice_id,
            "MEGASCALE_COORDINATOR_ADDRESS": "10.77.0.1",
        }
        flags = ("--num-slices", 2, "--slice-id", slice_id, "--coordinator", "10.77.0.1")
        facts, flags = (facts, ()) if told_by == "metadata" else ({}, flags)
        attributes = machines.slice_attributes(
            "v4-16", worker, hosts, triples=bool(slice_id), **facts
        )
        jobs.append(start_worker(jaxrun, 2 * slice_id + worker + 1, attributes, *flags))
    ranks = variables_by_rank(jobs)
    assert [json.loads(job.out)["JAXRUN_RANK"] for job in jobs] == list("0123")
    assert [env["MEGASCALE_SLICE_ID"] for env in ranks] == list("0011")
    for env in ranks:
        assert (env["JAXRUN_SIZE"], env["MEGASCALE_NUM_SLICES"], env["MEGASCALE_PORT"]) == (
            "4",
            "2",
            "8080",
        )
        assert env["MEGASCALE_COORDINATOR_ADDRESS"].startswith("10.77.0.1")
        assert env["JAX_PLATFORMS"].startswith("tpu") and "TPU_PROCESS_BOUNDS" not in env


def test_one_rank_for_each_chip_of_a_slice(jaxrun):
    hosts = [f"10.77.0.{number}" for number in range(1, 5)]
    ranks = variables_by_rank(
        [
            start_worker(
                jaxrun,
                worker + 1,
                machines.slice_attributes("v4-32", worker, hosts),
                "--nproc-per-node",
                "tpu",
            )
            for worker in range(4)
        ]
    )
    assert [env["JAXRUN_RANK"] for env in ranks] == [str(rank) for rank in range(16)]
    assert [env["TPU_VISIBLE_CHIPS"] for env in ranks] == list("0123") * 4
    (addresses,) = {env["TPU_PROCESS_ADDRESSES"] for env in ranks}
    assert len(set(addresses.split(","))) == len({env["CLOUD_TPU_TASK_ID"] for env in ranks}) == 16
