"""`submit slurm` on real Slurm. The partition `urgent` preempts `spare`, with a grace time."""

import json
import re
import signal

import pytest
from support import training
from support.submitting import PATIENCE, SAVER, EveryEngine


def queue(jaxrun):
    return jaxrun.spawn("squeue", "-h", "-o", "%j").wait().out.split()


class TestSlurm(EveryEngine):
    def options(self, jaxrun):
        return "slurm", "-N", 3

    def assert_nothing_is_left(self, jaxrun, name):
        assert name not in queue(jaxrun)

    def test_options_reach_slurm(self, jaxrun):
        name = 'it\'s "a" $(name) \\ #é'
        options = ["--name", name, "--partition", "main", "--time", "10m", "--gpus-per-node", 2]
        options += ["--sbatch-arg", "-c 3", "--sbatch-arg", "--output=my log-%j", "--tag=never"]
        show = 'echo "$SLURM_JOB_NAME|$CUDA_VISIBLE_DEVICES|$SLURM_CPUS_ON_NODE"'
        job = self.run(jaxrun, *options, "--", "sh", "-c", show, env={"SBATCH_PARTITION": "x"})
        assert job.out == f"{name}|0,1|3\n" * 3, job

    @pytest.mark.parametrize(
        ("options", "words"),
        [(("-N", 4), "nodes"), (("--partition", "absent"), "invalid partition")],
    )
    def test_a_job_that_cannot_run_is_refused(self, jaxrun, options, words):
        job = self.run(jaxrun, "--name", "refused", *options, "--", "true")
        assert job.status == 2 and words in job.said[0].lower(), job
        self.assert_nothing_is_left(jaxrun, "refused")

    def test_it_says_why_it_waits(self, jaxrun):
        whole = ("--sbatch-arg", "--exclusive", jaxrun.script(SAVER))
        first = self.start(jaxrun, "--json", *whole)
        first.expect("training", 3, PATIENCE)
        second = self.start(jaxrun, *whole)
        second.expect("waiting: queued, as too few nodes are free")
        second.signal(signal.SIGTERM)
        assert second.wait().status == 143
        jaxrun.spawn("scancel", *first.expect(r"submitted (\d+)")).wait()
        assert json.loads(first.wait().out)["exit_status"] == 143 and "CANCELLED" in first.said[-1]

    def test_the_dry_run_can_be_submitted_by_hand(self, jaxrun):
        script = self.run(jaxrun, "--dry-run", "--", "sh", "-c", "touch ran-$JAXRUN_RANK").out
        job = jaxrun.spawn("sbatch", "--wait", jaxrun.script(script, "job.sh")).wait()
        assert job.status == 0 and len(list(jaxrun.folder.glob("ran-*"))) == 3

    def test_the_ranks_are_warned_before_the_time_limit(self, jaxrun):
        job = self.run(jaxrun, "--time", "5m", "--grace", "280", jaxrun.script(SAVER))
        assert job.status == 143 and job.out.count("saved") == 3 and "TIMEOUT" not in job.err, job

    def test_a_preempted_job_saves_and_is_requeued(self, jaxrun):
        program = (training.__file__, "--steps", 40, "--checkpoints", "saves", "--save-every", 100)
        job = self.start(jaxrun, "--partition", "spare", *program)
        job.expect("at gate 5", 3, PATIENCE)
        urgent = jaxrun.spawn("srun", "-p", "urgent", "-N3", "--exclusive", "true")
        job.expect("received SIGTERM", patience=PATIENCE)
        training.order(jaxrun.folder, "all", "slowly")
        assert urgent.wait(PATIENCE).status == 0
        assert job.wait(PATIENCE).status == 0 and "has requeued" in job.err, job
        steps = re.findall(r"saved step (\d+)", job.out)
        assert steps == steps[:1] * 3 and f"resumed after step {steps[0]}\n" in job.out, job
        assert training.parameters(job.out) == training.undisturbed(jaxrun, 3, 40) != []
