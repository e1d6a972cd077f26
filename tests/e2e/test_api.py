"""The Python package, in ranks and in processes that have no jaxrun above them."""

import json
import os
import sys
import textwrap

import pytest
from support import machines
from support.jobs import PROGRAM, ROOT
from support.tasks import free_port

# As if it were installed: `python -I` ignores PYTHONPATH.
IMPORT = f"import json, os, sys\nsys.path.append({str(ROOT / 'python')!r})\nimport jaxrun\n"
PSUM = """
import jax, numpy as np
ones = np.ones(jax.local_device_count())
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(ones)[0]
assert (jaxrun.rank(), jaxrun.size()) == (jax.process_index(), jax.process_count())
print("rank", jaxrun.rank(), "of", jaxrun.size(), "sums", int(total))
"""
ANY_PLATFORM = {"JAX_PLATFORMS": None}
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node[1-2]", "SLURM_JOB_NUM_NODES": "2"}


def script(jaxrun, *parts):
    return jaxrun.script(IMPORT + "\n".join(map(textwrap.dedent, parts)))


def start_python(jaxrun, name, env=None):
    path = {"PATH": f"{PROGRAM.parent}:{jaxrun.env['PATH']}"}
    return jaxrun.spawn(sys.executable, name, env=path | (env or {}))


def python(jaxrun, *parts, env=None):
    return start_python(jaxrun, script(jaxrun, *parts), env).wait()


def output(jaxrun, *parts, env=None):
    job = python(jaxrun, *parts, env=env)
    assert job.status == 0, job
    return job.out


def lines(job):
    return sorted(line for line in job.out.splitlines() if "[Gloo]" not in line)


def test_a_rank_has_the_package_without_installing_it(jaxrun):
    (jaxrun.folder / "jaxrun").mkdir()  # as a clone would be
    name = jaxrun.script("""
        import sys, jaxrun
        jaxrun.progress()
        print(jaxrun.rank(), jaxrun.size(), jaxrun.local_rank(), jaxrun.local_size(), jaxrun.attempt())
        assert not {"jax", "subprocess", "json"} & sys.modules.keys()
    """)
    assert lines(jaxrun.ok("-n", 2, name)) == ["[0] 0 2 0 2 0", "[1] 1 2 1 2 0"]


def test_an_installed_package_comes_before_the_programs_own(jaxrun):
    name = script(jaxrun, "print(jaxrun.__file__)")
    assert jaxrun.ok(name).out == f"{ROOT}/python/jaxrun/__init__.py\n"


def test_attempt_counts_restarts(jaxrun):
    name = jaxrun.script("import jaxrun; print(jaxrun.attempt()); exit(1 - jaxrun.attempt())")
    assert jaxrun.ok("--max-restarts", 1, name).out == "0\n1\n"


def test_once_progress_is_called_running_python_is_no_progress(jaxrun):
    name = jaxrun.script("import jaxrun\njaxrun.progress()\nwhile True: pass")
    assert jaxrun.run("--hang-timeout", 2, name).status == 124


def test_a_lone_process_is_rank_0_of_1(jaxrun):
    source = """
        jaxrun.progress()
        print(jaxrun.rank(), jaxrun.size(), jaxrun.local_rank(), jaxrun.local_size(), jaxrun.attempt())
    """
    assert output(jaxrun, source) == "0 1 0 1 0\n"
    assert output(jaxrun, source, env=ALLOCATION) == "0 1 0 1 0\n"


def test_without_the_program_the_error_says_so(jaxrun):
    job = python(jaxrun, "jaxrun.progress(); jaxrun.configure()", env={"PATH": "/nowhere"})
    assert "jaxrun.Error: cannot find the jaxrun program" in job.err


@pytest.mark.parametrize("first", ["", "import jax"])
def test_configure_works_before_and_after_importing_jax(jaxrun, first):
    source = """
        jaxrun.configure(platform="cpu", devices_per_proc=3, prng="RBG", custom_prng=True)
        jaxrun.configure(matmul_precision="highest")
        assert "JAXRUN_RANK" not in os.environ
        import jax
        print(jax.device_count(), jax.random.PRNGKey(0).dtype, jax.config.jax_default_matmul_precision)

        jaxrun.configure(platform="cpu", devices_per_proc=3)  # a notebook's cell, run again
        jaxrun.configure(devices_per_proc=4)
    """
    job = python(jaxrun, first, source)
    assert job.out == "3 key<rbg> highest\n", job
    assert "jaxrun.Error: jaxrun.configure() comes too late: JAX has already chosen" in job.err


def test_configure_takes_a_share_of_the_gpus_and_then_another(jaxrun):
    host = machines.nvidia_host(jaxrun.folder / "root", 4)
    source = """
        for slot in 0, 1:
            jaxrun.configure(platform="gpu", devices_per_proc=2, slot=slot)
            print(os.environ["CUDA_VISIBLE_DEVICES"])
    """
    assert output(jaxrun, source, env=host | ANY_PLATFORM) == "0,1\n2,3\n"


def test_configure_sets_what_the_program_would_for_a_share_of_a_tpu_host(jaxrun):
    env = machines.tpu_host(jaxrun.folder / "root") | ANY_PLATFORM
    source = """
        jaxrun.configure(platform="tpu", devices_per_proc=1, slot=2)
        print(json.dumps(dict(os.environ)))
    """
    found = json.loads(output(jaxrun, source, env=env))
    options = ("--platform=tpu", "--devices-per-proc=1", "--slot=2")
    planned = json.loads(jaxrun.ok("env", "--json", *options, env=env).out)["in_process"]["env"]
    assert found["TPU_VISIBLE_CHIPS"] == planned["TPU_VISIBLE_CHIPS"] == "2"
    assert planned.keys() <= found.keys()


def test_configure_pins_every_thread_to_its_share_of_the_cores(jaxrun):
    cores = sorted(os.sched_getaffinity(0))[:2]
    source = f"""
        import threading
        os.sched_setaffinity(0, {cores})
        thread = threading.Thread(target=threading.Event().wait, daemon=True)
        thread.start()
        for slot in range({len(cores)}):
            jaxrun.configure(platform="cpu", nproc_per_node={len(cores)}, slot=slot)
            print(*os.sched_getaffinity(thread.native_id))
    """
    assert output(jaxrun, source).split() == [str(core) for core in cores]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prng='dice'", "--prng cannot be 'dice'"),
        ("platform='gpu', nproc_per_node=2", "from slot=0 to slot=1"),
        ("platform='gpu', devices_per_proc=2, slot=2", "no slot 2 among 2 shares"),
        ("platform='gpu', visible_devices=[0, 9]", "--visible-devices"),
    ],
)
def test_configure_refuses_what_the_host_cannot_meet(jaxrun, arguments, message):
    host = machines.nvidia_host(jaxrun.folder / "root", 4)
    job = python(jaxrun, f"jaxrun.configure({arguments})", env=host | ANY_PLATFORM)
    assert message in job.err.partition("jaxrun.Error: ")[2], job


def test_configure_in_a_rank_asks_the_running_program(jaxrun):
    source = "import jaxrun\njaxrun.configure(platform='cpu', devices_per_proc=2)\n"
    job = jaxrun.ok("-n", 2, jaxrun.script(source + PSUM))
    assert lines(job) == ["[0] rank 0 of 2 sums 4", "[1] rank 1 of 2 sums 4"]


@pytest.mark.parametrize("describe_host", [machines.tpu_host, machines.nvidia_host])
def test_a_rank_keeps_its_accelerators(jaxrun, describe_host):
    arguments = (4,) if describe_host is machines.nvidia_host else ()
    env = describe_host(jaxrun.folder / "root", *arguments) | ANY_PLATFORM
    name = jaxrun.script("""
        import os, jaxrun
        before = set(os.environ.items())
        jaxrun.configure(prng="rbg", devices_per_proc=1, slot=0)
        print(set(os.environ.items()) ^ before)
    """)
    job = jaxrun.ok("-n", 2, name, env=env)
    assert job.out.count("{('JAX_DEFAULT_PRNG_IMPL', 'rbg')}") == 2, job
    assert "configure() ignores slot, devices_per_proc" in job.err


@pytest.mark.parametrize(
    ("command", "first"),
    [("python", ""), ("python -I", ""), ("env PYTHONPATH=. python", "import jax")],
)
def test_initialize_joins_with_or_without_the_shim(jaxrun, command, first):
    name = script(jaxrun, first, "jaxrun.initialize(); jaxrun.initialize()", PSUM)
    job = jaxrun.ok("-n", 2, "--log-dir", "logs", "--", *command.split(), name)
    assert lines(job) == ["[0] rank 0 of 2 sums 2", "[1] rank 1 of 2 sums 2"]
    assert jaxrun.report()["service"] == "native"


def test_a_shim_that_was_loaded_late_reports_the_exception(jaxrun):
    source = """
        jaxrun.initialize()
        if jaxrun.rank() == 1:
            raise ValueError("bad batch")
    """
    job = jaxrun.run(
        "-n", 2, "--log-dir", "logs", "--", "python", "-I", script(jaxrun, source, PSUM)
    )
    failure = jaxrun.report()["first_failure"]
    assert (job.status, failure["rank"], failure["detail"]) == (1, 1, "ValueError: bad batch")


def test_initialize_makes_a_job_of_a_lone_process(jaxrun):
    proxy = {"https_proxy": f"http://{jaxrun.env['GCE_METADATA_IP']}"}  # which refuses
    source = "jaxrun.initialize(); import jax; assert jax.distributed.is_initialized()"
    assert output(jaxrun, source, PSUM, env=proxy) == "rank 0 of 1 sums 1\n"


def test_initialize_joins_by_detection(jaxrun):
    source = f"""
        print("starts as", jaxrun.rank(), jaxrun.size())
        jaxrun.configure(devices_per_proc=2)
        jaxrun.initialize(coordinator_bind_address="127.0.0.1:{(port := free_port())}")
    """
    name = script(jaxrun, source, PSUM)
    pod = {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "JAX_COORDINATOR_PORT": str(port)}
    jobs = [start_python(jaxrun, name, pod | {"RANK": str(rank)}) for rank in range(2)]
    for rank, job in enumerate(jobs):
        assert job.wait().status == 0, job
        assert f"starts as {rank} 2\n" in job.out and f"rank {rank} of 2 sums 4" in job.out
        assert "proxy" not in job.err


@pytest.mark.parametrize(
    ("env", "source", "message"),
    [
        (ALLOCATION, "", "nothing has started a process on the others"),
        ({"JAX_PROCESS_ID": "1", "JAX_NUM_PROCESSES": "2"}, "", "pass coordinator='HOST'"),
        ({"JAX_PROCESS_ID": "2", "JAX_NUM_PROCESSES": "2"}, "", "JAX_PROCESS_ID"),
        ({"JAXRUN_SHIM_SOCKET": "/nowhere/agent"}, "", "cannot read jaxrun's folder /nowhere"),
        ({}, "import jax; jax.devices()", "jaxrun.initialize() comes too late"),
    ],
)
def test_initialize_says_why_it_cannot_join(jaxrun, env, source, message):
    job = python(jaxrun, source, "jaxrun.initialize()", env=env)
    assert message in job.err.partition("jaxrun.Error: ")[2], job


def test_the_manuals_example_runs_with_and_without_jaxrun(jaxrun):
    example = (ROOT / "docs/python.md").read_text().split("```")[1].removeprefix("python")
    assert output(jaxrun, example) == "rank 0 of 1 sees 4 devices\n"
    assert jaxrun.ok("-n", 2, jaxrun.script(example)).out.count("of 2 sees 8 devices") == 2


def test_initialize_refuses_init_off(jaxrun):
    job = jaxrun.run("--init", "off", jaxrun.script("import jaxrun; jaxrun.initialize()"))
    assert "use --init explicit" in job.err
