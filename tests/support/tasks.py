"""Starts a job's tasks by hand, on loopback or on a testbed's hosts."""

import re
import socket

from support.jobs import PROGRAM

TOKEN = "a token of more than thirty-two characters"
NODES = ["node1", "node2", "node3"]

# Prints a line, and then waits to be stopped.
WAITER = """
    import os, signal
    print("waiting as", os.getpid(), "under", os.getppid())
    signal.pause()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Tasks:
    """With `hosts`, task i runs on hosts[i]."""

    def __init__(self, jaxrun, count, coordinator=None, hosts=None):
        self.jaxrun, self.count, self.hosts = jaxrun, count, hosts
        self.coordinator = coordinator or (hosts[0] if hosts else f"127.0.0.1:{free_port()}")

    def start(self, task, *args, env=None, host=None):
        place = ("-N", self.count, "--node-rank", task, "--coordinator", self.coordinator)
        there = ("on", host or self.hosts[task]) if self.hosts else ()
        env = {"JAXRUN_TOKEN": TOKEN} | (env or {})
        subcommand = args[:1] if args[:1] == ("check",) else ()
        command = (PROGRAM, *subcommand, *place, *args[len(subcommand) :])
        return self.jaxrun.spawn(*there, *command, env=env)

    def start_all(self, *args, **options):
        return [self.start(task, *args, **options) for task in range(self.count)]

    def run(self, *args, **options):
        return [job.wait() for job in self.start_all(*args, **options)]


def statuses(jobs):
    return [job.wait().status for job in jobs]


def waiters(job, count=1):
    """The pids of WAITER's ranks and their agents, once they wait."""
    return job.expect(r"waiting as (\d+) under (\d+)\n", count)


def psum_hosts(output, size):
    """By rank, the hosts on which examples/psum.py was right."""
    found = dict(re.findall(rf"rank (\d+) of {size} on (\S+): .* is right", output))
    return [found.get(str(rank)) for rank in range(size)]
