"""Under a cap on its memory, jaxrun refuses what it cannot hold, and serves everyone else."""

import contextlib
import itertools
import struct
import zlib

import hpack
import pytest
from support import wire
from support.jobs import ROOT
from support.tasks import TOKEN, free_port

MIB = 1 << 20
# A quarter of it is for peers. The sanitized program could not start under any cap.
CAPPED = ("prlimit", f"--data={256 * MIB}:", ROOT / "build/jaxrun")
REFUSAL = "no room for this call in the 64 MiB"
EXHAUSTED = 8
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4


@pytest.fixture
def server(jaxrun):
    return jaxrun.spawn(*CAPPED, "serve", "--listen", "127.0.0.1:0", "-n", 1)


@pytest.fixture
def client(server):
    client = wire.Client(*server.expect(r"serving 1 ranks on (\S+)\n"))
    client.register_all(1)
    yield client
    assert client.call("Heartbeat", rank=0, incarnation=100).code == 0
    assert client.call("ShutdownTask", rank=0).code == 0
    server.process.terminate()
    assert server.wait().status == 143, server


def insert(client, key, size):
    return client.call("InsertKeyValue", kv={"key": key, "value": bytes(size)})


def count_until_refused(call):
    count, answer = next((n, answer) for n in itertools.count() if (answer := call(n)).code != 0)
    assert answer.code == EXHAUSTED and REFUSAL in answer.message, answer
    return count


def http2_frame(kind, flags, stream, body=b""):
    return struct.pack(">I", len(body))[1:] + struct.pack(">BBI", kind, flags, stream) + body


def send_calls(peer, client, method, bodies, flags):
    fields = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": client.path(method)}
    headers = hpack.Encoder().encode([(name, value, True) for name, value in fields.items()])
    peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + http2_frame(SETTINGS, 0, 0))
    for stream, body in zip(itertools.count(1, 2), bodies):
        call = http2_frame(HEADERS, END_HEADERS, stream, headers)
        peer.sendall(call + http2_frame(DATA, flags, stream, body))


def flood(client, method, body_of, flags=END_STREAM):
    """Makes calls and reads nothing, until the service hangs up."""
    with client.connect() as peer, pytest.raises(ConnectionError):
        send_calls(peer, client, method, map(body_of, range(1_000_000)), flags)


def unfinished_request(inflated):
    return struct.pack(">BI", 1, MIB) + zlib.compress(bytes(inflated))[:-4]


def message(client, method, **fields):
    body = client.request(method, **fields).SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


def test_a_full_store_keeps_its_values_and_takes_more_once_keys_are_deleted(client):
    assert 55 < count_until_refused(lambda n: insert(client, f"big/{n}", MIB)) < 64
    count_until_refused(lambda n: insert(client, f"small/{n}", 1000))
    assert client.call("GetKeyValue", key="big/0").reply.kv.value == bytes(MIB)
    assert client.call("GetKeyValue", key="absent" * 200).code == EXHAUSTED
    assert client.call("GetKeyValueDir", directory_key="big").code == EXHAUSTED
    assert client.call("DeleteKeyValue", key="big").code == 0
    assert insert(client, "again", 20 * MIB).code == 0


def test_one_value_that_cannot_fit(client):
    answer = insert(client, "k", 300 * MIB)
    assert answer.code == EXHAUSTED and REFUSAL in answer.message


def test_barrier_ids(client):
    def meet(number):
        name = f"{number:0100000}"
        return client.call("Barrier", barrier_id=name, rank=0, barrier_timeout_in_ms=1000)

    assert count_until_refused(meet) > 600


def test_gets_that_wait(server, client):
    body = message(client, "GetKeyValue", key="never/0000000")
    flood(client, "GetKeyValue", lambda number: body[:-7] + b"%07d" % number)
    server.expect("closed a connection to the service that went on calling")
    assert insert(client, "k", 20 * MIB).code == 0


@pytest.mark.parametrize("method", ["GetKeyValue", "GetKeyValueDir", "NoSuchMethod"])
def test_replies_that_nobody_reads(client, method):
    insert(client, "folder/k", 8 * MIB)
    body = (
        message(client, method, directory_key="folder")
        if method == "GetKeyValueDir"
        else message(client, "GetKeyValue", key="folder/k")
    )
    flood(client, method, lambda _: body)
    assert insert(client, "k", 20 * MIB).code == 0


def test_requests_that_never_end(client):
    flood(client, "InsertKeyValue", lambda _: unfinished_request(1), flags=0)
    assert insert(client, "k", 20 * MIB).code == 0


def test_requests_that_inflate_to_more_than_the_cap_together(client):
    count = 50
    with client.connect() as peer, peer.makefile("rb") as replies:
        send_calls(peer, client, "InsertKeyValue", [unfinished_request(8 * MIB)] * count, flags=0)
        refused = None
        while refused != 2 * count - 1:
            length, kind, _, stream = struct.unpack(">3sBBI", replies.read(9))
            replies.read(int.from_bytes(length))
            refused = stream if kind == HEADERS else refused
        assert insert(client, "k", 20 * MIB).code == EXHAUSTED


def test_idle_connections(server, client):
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(client.connect()) for _ in range(400)]
        assert peers[-1].recv(1) == b""
        server.expect("closed a connection to the service that was one too many")
        assert client.call("Heartbeat", rank=0, incarnation=100).code == 0


def job_with_a_capped_lead(jaxrun, source):
    place = ("-N2", "--coordinator", f"127.0.0.1:{free_port()}")
    uncapped = ("--", "prlimit", "--data=unlimited", "python", jaxrun.jax_script(source))
    env = {"JAXRUN_TOKEN": TOKEN}
    lead = jaxrun.spawn(*CAPPED, *place, "--node-rank", 0, *uncapped, env=env)
    follower = jaxrun.start(*place, "--node-rank", 1, *uncapped, env=env)
    return lead.wait(), follower.wait()


def test_a_rank_on_another_task_sees_the_refusal_and_goes_on(jaxrun):
    source = """
        jax.devices()
        try:
            for number in range(1000 * RANK):
                client().key_value_set_bytes(f"big/{number}", bytes(1 << 20))
        except Exception as error:
            print(error)
            client().key_value_delete("big")
        if RANK == 1:
            client().key_value_set("done", "yes")
        client().blocking_key_value_get("done", 80_000)
        print("sum", all_reduce())
    """
    lead, follower = job_with_a_capped_lead(jaxrun, source)
    assert (lead.status, follower.status) == (0, 0), (lead, follower)
    assert "RESOURCE_EXHAUSTED" in follower.out and REFUSAL in follower.out, follower
    assert "sum 2" in lead.out


def test_a_deleted_value_is_not_kept_for_the_link_that_carried_it(jaxrun):
    source = """
        jax.devices()
        if RANK == 1:
            for key in "ab":
                client().key_value_set_bytes(key, bytes(25 << 20))
                client().blocking_key_value_get_bytes(key, 80_000)
                client().key_value_delete(key)
            client().key_value_set("done", "yes")
        client().blocking_key_value_get("done", 80_000)
    """
    lead, follower = job_with_a_capped_lead(jaxrun, source)
    assert (lead.status, follower.status) == (0, 0), (lead, follower)


def test_a_link_whose_message_cannot_fit_is_named(jaxrun):
    source = """
        jax.devices()
        client().key_value_set_bytes(f"big/{RANK}", bytes(RANK * 300 << 20))
        signal.pause()
    """
    lead, follower = job_with_a_capped_lead(jaxrun, source)
    assert (lead.status, follower.status) == (125, 125), (lead, follower)
    assert "task 1" in lead.err and "no memory left for its messages" in lead.err, lead
