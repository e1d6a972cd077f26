"""The native service answers as JAX's own does."""

import signal
import sys

import pytest
from support import parity, wire
from support.jobs import PSUM


def both(jaxrun, sequence, **options):
    return [
        sequence(wire.serve(jaxrun, service, parity.SIZE, **options)[1])
        for service in ("native", "stock")
    ]


@pytest.mark.parametrize(
    "sequence", [s for s in parity.SEQUENCES if s is not parity.reported_error]
)
def test_same_answers_as_stock(jaxrun, sequence):
    native, stock = both(jaxrun, sequence)
    assert native is not None
    assert native == stock


@pytest.mark.parametrize("sequence", parity.RECOVERABLE_SEQUENCES)
def test_same_answers_in_a_recoverable_job(jaxrun, sequence):
    native, stock = both(jaxrun, sequence, recoverable=True)
    assert native == stock


@pytest.mark.parametrize("service", ["native", "stock"])
def test_errors_begin_with_the_words_that_callers_match(jaxrun, service):
    script = jaxrun.jax_script("""
        import pytest
        jax.distributed.initialize()
        client().key_value_set(f"taken{RANK}", "")
        for words, call, *args in [
            ("NOT_FOUND: Config key absent not found.", client().key_value_try_get, "absent"),
            (f"ALREADY_EXISTS: key taken{RANK} already exists.", client().key_value_set, f"taken{RANK}", ""),
            ("DEADLINE_EXCEEDED: Barrier timed out.", client().wait_at_barrier, f"alone{RANK}", 1),
            ("INVALID_ARGUMENT: A non-participating task", client().wait_at_barrier, f"theirs{RANK}", 60000, [1 - RANK]),
        ]:
            with pytest.raises(RuntimeError, match="^" + words):
                call(*args)
        client().wait_at_barrier("done", 60000)
    """)
    jaxrun.ok("-n", 2, "--service", service, script)


def test_the_random_calls_reach_every_outcome(jaxrun):
    steps = parity.random_calls(wire.serve(jaxrun, "native", parity.SIZE)[1])
    keys = [step for step in steps if len(step) == 4]
    rounds = [released for step in steps if len(step) == 6 for released in step[5]]
    assert {step[2] for step in keys if isinstance(step[2], int)} == {5, 6, 9}
    assert any(step[3] for step in keys if step[0] == "InsertKeyValue")
    assert {code for _, code, _ in rounds} == {0, 1, 3, 13}


@pytest.mark.parametrize("service", ["native", "stock"])
def test_a_silent_rank_fails_the_job(jaxrun, service):
    _, client = wire.serve(jaxrun, service, 1, heartbeat=2)
    client.register_all(1)
    assert client.call("PollForError", rank=0).code == 14
    (state,) = client.watch(-1).answer().reply.task_state
    assert (state.state, state.error_code) == (4, 14)


def test_unmodified_jax_runs_against_serve(jaxrun):
    server, client = wire.serve(jaxrun, "native", 2)
    script = jaxrun.script(f"""
        import runpy, sys, jax
        initialize = jax.distributed.initialize
        jax.distributed.initialize = lambda: initialize("{client.address}", 2, int(sys.argv[1]))
        runpy.run_path("{PSUM}", run_name="__main__")
    """)
    aside = {"JAX_COORDINATOR_BIND_ADDRESS": f"unix:{jaxrun.scratch}/unused"}
    for _ in range(2):  # the service starts afresh for a second job
        ranks = [jaxrun.spawn(sys.executable, script, rank, env=aside) for rank in range(2)]
        for rank in ranks:
            assert rank.wait().status == 0 and "psum 3 is right" in rank.out, rank
    server.signal(signal.SIGTERM)
    assert server.wait().status == 143


def test_serve_names_a_rank_that_never_joins(jaxrun):
    server = jaxrun.start("serve", "--listen=[::1]:0", "-n3", "--join-timeout=50ms")
    client = wire.Client(server.expect(r"ranks on (\S+)\n")[0])
    answer = client.register(1).answer()
    assert answer.code == 4 and "ranks 0,2 did not join" in answer.message
    assert client.register(0).answer().code == 10
    server.expect("rank 0 failed first")
