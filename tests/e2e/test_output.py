import os
import random
import re
import subprocess

from support.jobs import PROGRAM, Processes, children_of, peak_memory_mib

MIB = 1 << 20


def test_streams_stay_apart_and_last_lines_are_ended(jaxrun):
    job = jaxrun.ok("-n", 2, "--", "sh", "-c", "printf 'out\n\nend'; printf err >&2")
    for rank in range(2):
        assert re.findall(rf"\[{rank}\] (.*)\n", job.out) == ["out", "", "end"]
    assert sorted(job.err.splitlines(keepends=True)) == ["[0] err\n", "[1] err\n"]


def test_lines_arrive_whole_and_in_order(jaxrun):
    script = jaxrun.script(f"""
        import os
        letter = b"abcd"[int(os.environ["JAXRUN_RANK"])].to_bytes()
        for fd in (1, 2):
            for length in [5, {MIB}, 70000, 0, 4097] * 2:
                os.write(fd, letter * (length // 2))
                os.write(fd, letter * (length - length // 2))
                os.write(fd, b"\\n")
    """)
    lines = jaxrun.ok("-n", 4, script, stderr=subprocess.STDOUT).out.splitlines()
    assert len(lines) == 80
    for rank, letter in enumerate("abcd"):
        own = [line[4:] for line in lines if line.startswith(f"[{rank}] ")]
        assert all(set(line) <= {letter} for line in own)
        assert sorted(map(len, own)) == sorted([5, MIB, 70000, 0, 4097] * 4)


def test_an_endless_line_loses_nothing(jaxrun):
    job = jaxrun.ok(
        "-n", 2, "--", "sh", "-c", f"head -c {5 * MIB} /dev/zero | tr '\\0' $JAXRUN_RANK"
    )
    for rank in "01":
        pieces = re.findall(rf"^\[{rank}\] ({rank}+)$", job.out, re.MULTILINE)
        assert sum(map(len, pieces)) == 5 * MIB


def test_a_carriage_return_ends_a_line(jaxrun):
    script = jaxrun.script(r"print('\r10%\r20%\r', end=''); input(); print('done\r')")
    job = jaxrun.start("--tag", "always", script, stdin=subprocess.PIPE)
    job.expect("20%")
    job.process.stdin.write(b"\n")
    job.process.stdin.close()
    assert job.wait().out == "[0] 10%\r[0] 20%\r[0] done\r\n"


def test_a_lone_rank_is_a_plain_filter(jaxrun):
    data = random.Random(0).randbytes(3 * MIB)
    (jaxrun.folder / "data").write_bytes(data)
    with open(jaxrun.folder / "data") as source:
        same = jaxrun.ok("--log-dir", "logs", "--", "cat", stdin=source).raw["out"] == data
    logged = (jaxrun.folder / "logs/attempt-0/rank-0.log").read_bytes() == data
    assert same and logged


def test_only_the_interactive_rank_reads_and_its_prompt_shows(jaxrun):
    script = jaxrun.script("import sys; print('name? ', end=''); print(repr(sys.stdin.read()))")
    job = jaxrun.start("-n", 2, "--interactive", 1, script, stdin=subprocess.PIPE)
    job.expect(r"\[0\] name\? ''\n")
    job.expect(r"\[1\] name\? ")
    job.process.stdin.write(b"typed")
    job.process.stdin.close()
    assert job.wait().out.endswith("'typed'\n") and job.status == 0


def test_hidden_ranks_are_still_logged(jaxrun):
    job = jaxrun.ok(
        "-n",
        4,
        "--show-ranks",
        "0,2-3",
        "--tag",
        "never",
        "--log-dir",
        "logs",
        "--",
        "printenv",
        "JAXRUN_RANK",
    )
    assert sorted(job.out.split()) == ["0", "2", "3"]
    assert (jaxrun.folder / "logs/attempt-0/rank-1.log").read_text() == "1\n"


def test_a_stopped_reader_slows_the_ranks_and_loses_nothing(jaxrun):
    # Each rank writes until it has been blocked for longer than its heartbeat timeout.
    script = jaxrun.jax_script("""
        import select
        jax.distributed.initialize(heartbeat_timeout_seconds=4)
        lines = 0
        while select.select([], [1], [], 5)[1]:
            lines += os.write(1, b"x" * 999 + b"\\n") // 1000
        client().wait_at_barrier("blocked", 60000)
        print("blocked after", lines, file=sys.stderr)
        os.write(1, b"last\\n" * 20000)
    """)
    reading, writing = os.pipe()
    job = jaxrun.start("-n", 2, script, stdout=writing)
    os.close(writing)
    written = sum(map(int, job.expect(r"blocked after (\d+)\n", 2)))
    assert written < 4000
    with open(reading, "rb") as pipe:
        output = pipe.read()
    assert job.wait().status == 0 and job.said == []
    assert (output.count(b"x\n"), output.count(b"] last\n")) == (written, 40000)


def test_memory_stays_bounded_under_a_flood(jaxrun):
    flood = f"yes | head -c {100 * MIB}; echo flooded >&2; cat"
    env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    job = jaxrun.start(
        "--tag",
        "always",
        "--",
        "sh",
        "-c",
        flood,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=env,
    )
    job.expect("flooded")
    (agent,) = children_of(job.pid)
    assert peak_memory_mib(agent) < 60
    job.process.stdin.close()
    assert job.wait().status == 0


def test_a_signal_ends_the_job_though_no_one_reads(jaxrun):
    reading, writing = os.pipe()
    job = jaxrun.start(
        "-n", 2, "--grace", 0, "--", "sh", "-c", "echo $$ >&2; exec yes", stdout=writing
    )
    ranks = Processes(job.expect(r"\] (\d+)\n", 2))
    job.process.terminate()
    assert job.wait().status == 143
    ranks.assert_all_end()
    os.close(reading)
    os.close(writing)


def test_a_closed_pipe_does_not_end_the_job(jaxrun):
    command = '"$0" -n 2 --log-dir logs -- seq 300000 | head -n 1'
    job = jaxrun.spawn("bash", "-o", "pipefail", "-c", command, PROGRAM).wait()
    assert job.status == 0 and job.err == "", job
    assert (jaxrun.folder / "logs/attempt-0/rank-1.log").read_text().endswith("\n300000\n")
