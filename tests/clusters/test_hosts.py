"""Tasks started by hand on three hosts, over networks and names that misbehave."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import manual
from support.jobs import PROGRAM, PSUM, Processes
from support.tasks import NODES, WAITER, Tasks, psum_hosts, statuses, waiters

LOOKING = "looking for the lead"


@pytest.fixture
def tasks(jaxrun):
    return Tasks(jaxrun, 3, hosts=NODES)


@pytest.fixture
def names():
    """Each host's /etc/hosts, which is put back afterwards."""
    files = {host: Path(os.environ["TESTBED_DIR"], "hosts", host) for host in NODES}
    before = {host: file.read_text() for host, file in files.items()}
    yield files
    for host, file in files.items():
        file.write_text(before[host])


def assert_psum(jobs, hosts=NODES):
    assert statuses(jobs) == [0] * len(jobs), jobs
    assert psum_hosts("".join(job.out for job in jobs), len(hosts)) == hosts


def test_the_lead_starts_last(tasks):
    others = [tasks.start(task, "--log-level", "debug", PSUM) for task in (1, 2)]
    for job in others:
        job.expect(LOOKING, 20)
    assert_psum([tasks.start(0, PSUM), *others])


def test_the_leads_name_resolves_only_after_40_s(jaxrun, names):
    jobs = Tasks(jaxrun, 3, "late-name", NODES).start_all(PSUM)
    jobs[0].expect(r"2 of 3 tasks have not joined after 4\d", patience=120)
    for job in jobs[1:]:
        job.expect("cannot reach the lead at late-name:.* does not resolve", 2)
    for file in names.values():
        with file.open("a") as lines:
            lines.write("10.77.0.1 late-name\n")
    assert_psum(jobs)


@pytest.mark.parametrize("service", ["native", "stock"])
def test_each_host_maps_its_own_name_to_loopback(jaxrun, names, service):
    for number, (host, file) in enumerate(names.items(), 1):
        file.write_text(file.read_text().replace(f"10.77.0.{number} {host}", f"127.0.1.1 {host}"))
    hosts = ["node1", "node1", "node2", "node3"]
    assert_psum(Tasks(jaxrun, 4, hosts=hosts).run("--service", service, PSUM), hosts)


@pytest.mark.parametrize("service", ["native", "stock"])
def test_ipv6(jaxrun, service):
    for number, host in enumerate(NODES, 1):
        add = ["ip", "addr", "replace", f"fd77::{number}/64", "dev", "eth0", "nodad"]
        subprocess.run(["on", host, *add], check=True)
    assert_psum(Tasks(jaxrun, 3, "fd77::1", NODES).run("--service", service, PSUM))


def test_the_derived_port_is_taken(jaxrun, tasks):
    place = ("-N", 3, "--node-rank", 0, "--coordinator", "node1")
    port = json.loads(jaxrun.ok("env", "--json", *place).out)["coordinator_port"]
    silent = f"import socket, signal; held = socket.create_server(('', {port})); print('held', flush=True); signal.pause()"
    jaxrun.spawn("on", "node1", sys.executable, "-c", silent).expect("held")
    rival = Tasks(jaxrun, 3, f"node1:{port + 1}", NODES).start(
        0, "--log-level", "debug", "--", "true"
    )
    rival.expect("listening")
    assert_psum(tasks.run(PSUM))


def test_two_jobs_on_the_same_hosts(tasks):
    one, two = (tasks.start_all("--job-id", name, PSUM) for name in ("one", "two"))
    assert_psum(one)
    assert_psum(two)


def test_a_second_lead_on_another_host_is_refused(tasks):
    lead = tasks.start(0, "--", "true")
    twin = tasks.start(0, "--", "true", host="node2").wait()
    assert twin.status == 125 and "duplicate index" in twin.said[0], twin
    assert statuses([lead, tasks.start(1, "--", "true"), tasks.start(2, "--", "true")]) == [0] * 3


def test_an_absent_task_is_named_by_its_host(jaxrun):
    def start(task):
        command = ("--hosts", ",".join(NODES), "--node-rank", task, "--join-timeout", 3)
        return jaxrun.spawn("on", NODES[task], PROGRAM, *command, "--log-dir", "logs", "--", "true")

    jobs = [start(0), start(1)]
    assert statuses(jobs) == [125, 125] and "task 2 on node3\n" in jobs[0].err
    assert jaxrun.report()["first_failure"]["host"] == "node3"


@pytest.mark.parametrize("service", ["native", "stock"])
@pytest.mark.parametrize(("fault", "status"), [("1 / 0", 1), ("os.kill(os.getpid(), 9)", 137)])
def test_a_remote_failure_is_named_by_the_lead(jaxrun, tasks, service, fault, status):
    script = jaxrun.jax_script(f"all_reduce()\nif RANK == 1: {fault}\nall_reduce()")
    jobs = tasks.run("--service", service, script)
    assert statuses(jobs) == [status] * 3
    assert jobs[0].said[0].startswith("rank 1 on node2 failed first"), jobs[0]


@pytest.mark.parametrize("host", ["node1", "node3"])
def test_a_cut_link_ends_both_sides(jaxrun, tasks, host):
    jobs = tasks.start_all("--heartbeat-timeout", 2, "--log-dir", "logs", jaxrun.script(WAITER))
    ranks = Processes(waiters(job)[0][0] for job in jobs)
    subprocess.run(["link_cut", host], check=True)
    try:
        assert statuses(jobs) == [125] * 3
    finally:
        subprocess.run(["link_restore", host], check=True)
    ranks.assert_all_end()
    assert "lost the lead on node1: it was silent" in jobs[2].said[0]
    assert jaxrun.report()["first_failure"]["kind"] == "lost_task"
    assert host == "node1" or jobs[0].said[0].startswith("task 2 on node3 was lost")


def test_a_slow_name_server_holds_up_nothing(jaxrun, tasks):
    """The server never answers, so a look-up lasts for minutes."""
    server = "import socket, signal; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 53)); print('up', flush=True); s.recv(512); print('asked', flush=True); signal.pause()"
    dns = jaxrun.spawn("on", "node2", sys.executable, "-c", server)
    dns.expect("up")
    jaxrun.script("hosts: dns\n", "nsswitch.conf")
    with_dns = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@"',
        "sh",
    )
    place = ("-N", 2, "--node-rank", 1, "--coordinator", "slow.test")
    job = jaxrun.spawn(
        "on",
        "node2",
        *with_dns,
        PROGRAM,
        *place,
        "--",
        "true",
        env={"RES_OPTIONS": "timeout:30 attempts:5"},
    )
    dns.expect("asked")
    job.process.terminate()
    assert job.wait().status == 143


def test_check_shows_a_row_for_each_host(jaxrun, tasks):
    cache = {"JAX_COMPILATION_CACHE_DIR": "/dev/shm/cache"}  # each host has its own
    jobs = tasks.run("check", "--devices-per-proc", 2, env=cache)
    assert statuses(jobs) == [0] * 3
    rows = [line.split() for line in jobs[0].out.splitlines() if line.startswith("node")]
    assert [(row[0], *row[6:10]) for row in rows] == [
        (host, "2", "cpu", "6", "ok,") for host in NODES
    ]
    assert (
        "warning on node2, node3: the compilation cache /dev/shm/cache is not shared" in jobs[0].out
    )


@manual.each_command("each host")
def test_the_manuals_command(jaxrun, command):
    count = int(re.search(r"(?:-N|--nnodes) (\d)", command)[1])
    lines = [command.replace("--node-rank 0", f"--node-rank {task}") for task in range(count)]
    jobs = [
        manual.start(jaxrun, line, "on", host) for line, host in zip(lines, NODES, strict=False)
    ]
    assert statuses(jobs) == [0] * count and "trained as rank 0" in jobs[0].out, jobs
