"""`submit ray` on real Ray, with its token on. Each two of its four nodes form a slice."""

import json
import os
import signal
import urllib.request
import zipfile

from support import manual
from support.submitting import PATIENCE, SAVER, EveryEngine

SLICES = ("--slice", "slice0", "--slice", "slice1")


def job_ids():
    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    request = urllib.request.Request(f"{os.environ['RAY_ADDRESS']}/api/jobs/", headers=token)
    return [job["submission_id"] for job in json.load(urllib.request.urlopen(request))]


class TestRay(EveryEngine):
    size = 4

    @property
    def env(self):
        return {name: value for name, value in os.environ.items() if name.startswith("RAY_")}

    def options(self, jaxrun):
        passed = ("--env", "JAX_PLATFORMS", "--env", "GCE_METADATA_IP")
        return "ray", "-N", 4, "--working-dir", ".", *passed

    def assert_nothing_is_left(self, jaxrun, name):
        assert [found for found in job_ids() if found.startswith(name)] == []

    def test_two_slices(self, jaxrun):
        names = "MEGASCALE_SLICE_ID MEGASCALE_NUM_SLICES MEGASCALE_COORDINATOR_ADDRESS TPU_MIN_LOG_LEVEL CUDA_VISIBLE_DEVICES"
        show = f"import jax, os; print(jax.device_count(), os.uname()[1], *map(os.getenv, {names.split()}))"
        job = self.run(jaxrun, *SLICES, "--env", "TPU_MIN_LOG_LEVEL=0", "--", "python3", "-c", show)
        lines = [line for line in job.out.splitlines() if "[Gloo]" not in line]
        assert job.status == 0 and sorted(lines) == [
            f"[{rank}] 4 node{rank + 1} {rank // 2} 2 10.77.0.1:8080 0 None" for rank in range(4)
        ]

    def test_a_job_that_waits_for_a_slice_can_be_cancelled(self, jaxrun):
        options = ("-N2", "--slice", "slice0", jaxrun.script(SAVER))
        first = self.start(jaxrun, *options)
        first.expect("training", 2, PATIENCE)
        second = self.start(jaxrun, "--name", "behind", *options)
        second.expect(r"waiting: other jobs hold slice0 on 10\.77\.0\.1")
        for job in (second, first):
            job.signal(signal.SIGINT)
            assert job.wait(PATIENCE).status == 130, job
        self.assert_nothing_is_left(jaxrun, "behind")

    def test_a_job_starts_once_its_slice_is_free(self, jaxrun):
        first = self.start(jaxrun, "-N2", "--slice", "slice0", jaxrun.script(SAVER))
        first.expect("training", 2, PATIENCE)
        second = self.start(jaxrun, "-N2", "--slice", "slice0", "--", "echo", "next")
        second.expect("waiting: other jobs hold")
        first.signal(signal.SIGINT)
        assert second.wait(PATIENCE).status == 0 and second.out.count("next") == 2, second

    def test_pip(self, jaxrun):
        with zipfile.ZipFile(jaxrun.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "print('installed')")
            wheel.writestr(
                "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
            )
            wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        pip = ("--pip", "--no-index", "--pip", f"-f file://{jaxrun.folder}", "--pip", "tiny")
        job = self.run(jaxrun, "-N1", *pip, "-m", "tiny")
        assert (job.status, job.out) == (0, "installed\n"), job

    def test_without_a_copy_the_job_runs_in_the_same_folder(self, jaxrun):
        job = jaxrun.start("submit", "ray", jaxrun.script("print('here')"), env=self.env)
        assert (job.wait(PATIENCE).status, job.out) == (0, "here\n"), job

    def test_the_dry_run_can_be_submitted_by_hand(self, jaxrun):
        script = jaxrun.script("print('by hand')", "sub/it's.py")
        text = self.run(jaxrun, "-N2", "--name", "hand", "--dry-run", script).out
        job = jaxrun.spawn("sh", jaxrun.script(text, "job.sh"), env=self.env).wait()
        assert job.status == 0, job
        self.shell(jaxrun, "ray job logs -f hand-1").expect(r"\[1\] by hand", patience=PATIENCE)


@manual.each_command("ray")
def test_the_manuals_command(jaxrun, command):
    manual.check(jaxrun, command, env=TestRay().env)
