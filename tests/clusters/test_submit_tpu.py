"""`submit tpu` over real ssh, behind a stand-in for gcloud. No host has a TPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import manual
from support.jobs import ROOT
from support.submitting import EveryEngine, command_lines

NODES = ["node1", "node2", "node3", "node4"]
COPIES = Path(os.environ.get("TESTBED_DIR", ""), "home/.cache/jaxrun")


@pytest.fixture(autouse=True)
def workers(jaxrun, inside_a_testbed):
    """Workers share no files."""
    jaxrun.env["PATH"] = f"{ROOT}/tests/support:{jaxrun.env['PATH']}"
    COPIES.mkdir(parents=True, exist_ok=True)
    for node in NODES:
        subprocess.run(["on", node, "mount", "-t", "tmpfs", "copies", COPIES], check=True)


def copies():
    return [subprocess.check_output(["on", node, "ls", COPIES]).split() for node in NODES]


class TestTpu(EveryEngine):
    size = 4

    def options(self, jaxrun):
        passed = ("--env", "JAX_PLATFORMS", "--env", "GCE_METADATA_IP", "--working-dir", ".")
        return "tpu", "--tpu", "slice-a", "--tpu", "slice-b", "--zone", "here", *passed

    def assert_nothing_is_left(self, jaxrun, name):
        assert [line for line in command_lines() if f"--job-id\0{name}" in line] == []

    def test_each_worker_has_its_slices_variables(self, jaxrun):
        show = "echo $(hostname) $MEGASCALE_SLICE_ID/$MEGASCALE_NUM_SLICES $MEGASCALE_COORDINATOR_ADDRESS"
        job = self.run(jaxrun, "--", "sh", "-c", show)
        assert sorted(job.out.splitlines()) == [
            f"[{rank}] {NODES[rank]} {rank // 2}/2 10.77.0.1:8080" for rank in range(4)
        ]

    def test_commands_that_run_twice_are_harmless(self, jaxrun):
        command = ("--", "sh", "-c", f"echo $JAXRUN_RANK | tee -a {jaxrun.folder}/runs")
        job = self.run(jaxrun, *command, env={"GCLOUD_FAULT": "twice"})
        assert job.status == 0 and len(job.out.splitlines()) == 4, job
        assert sorted((jaxrun.folder / "runs").read_text().split()) == ["0", "1", "2", "3"]

    def test_a_dropped_connection_loses_no_line_and_repeats_none(self, jaxrun):
        job = self.run(jaxrun, "--", "seq", 2000, env={"GCLOUD_FAULT": "drop"})
        expected = [f"[{rank}] {number + 1}" for rank in range(4) for number in range(2000)]
        assert job.status == 0 and sorted(job.out.splitlines()) == sorted(expected)

    def test_255_is_the_programs_own(self, jaxrun):
        job = self.run(jaxrun, "--", "sh", "-c", "exit 255")
        assert job.status == 255 and job.err.count("status 255") == 1, job

    def test_a_task_that_cannot_start_ends_the_others(self, jaxrun):
        job = self.run(
            jaxrun, "--name", "setup", "--setup", "[ $(hostname) != node3 ]", "--", "true"
        )
        assert job.status == 125 and "--setup ended with status 1 on node3" in job.err, job
        self.assert_nothing_is_left(jaxrun, "setup")

    @pytest.mark.parametrize(("word", "action"), [("tar", "copy to"), ("start", "start")])
    def test_a_submission_that_fails_removes_what_it_made(self, jaxrun, word, action):
        job = self.run(
            jaxrun, "--name", "half", "--", "true", env={"GCLOUD_FAULT": f"refuse {word}"}
        )
        assert job.status == 125, job
        assert re.search(f"cannot {action} worker 1 of slice-b: .*Connection refused", job.err)
        assert copies() == [[]] * 4
        self.assert_nothing_is_left(jaxrun, "half")

    @pytest.mark.parametrize(
        ("name", "words"),
        [("absent", "NOT_FOUND"), ("stopped", "is STOPPED"), ("small", "differ in size")],
    )
    def test_a_bad_slice(self, jaxrun, name, words):
        job = self.run(jaxrun, "--tpu", name, "--", "true")
        assert job.status == 2 and words in job.said[0] and copies() == [[]] * 4, job

    def test_the_dry_run_can_be_submitted_by_hand(self, jaxrun):
        os.mkfifo(jaxrun.folder / "done")
        script = jaxrun.script(f"open('{jaxrun.folder}/done', 'a').write('ran\\n')", "app/main.py")
        text = self.run(jaxrun, "--dry-run", "--working-dir", "app", script).out
        assert copies() == [[]] * 4
        reader = self.shell(jaxrun, "exec cat <>done")
        job = jaxrun.spawn("sh", jaxrun.script(text, "job.sh")).wait()
        assert job.status == 0, job
        reader.expect("ran", 4)


@manual.each_command("tpu")
def test_the_manuals_command(jaxrun, command):
    manual.check(jaxrun, command)
