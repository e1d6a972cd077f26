"""Whatever one connection sends, the service goes on for the others."""

import gzip
import random
import struct
import zlib

import grpc
import h2.connection
import h2.events
import pytest
from support import wire

MIB = 1 << 20


@pytest.fixture
def client(jaxrun):
    server, client = wire.serve(jaxrun, "native", 1)
    client.register_all(1)
    poll, _ = client.park("PollForError", rank=0)
    yield client
    assert client.call("Heartbeat", rank=0, incarnation=100).code == 0
    assert client.call("ShutdownTask", rank=0).code == 0
    assert poll.answer().code == 1
    server.process.terminate()
    assert server.wait().status == 143


def frame(body, flag=0, length=None):
    return struct.pack(">BI", flag, len(body) if length is None else length) + body


def status_of(client, data, method="InsertKeyValue"):
    """Sends `data` as one call's whole body, and returns grpc-status."""
    http = h2.connection.H2Connection()
    http.initiate_connection()
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":authority": "x",
        ":path": client.path(method),
    }
    http.send_headers(1, headers.items())
    with client.connect() as peer:
        ended = False
        while True:
            while not ended and (room := min(http.local_flow_control_window(1), 16384)):
                piece, data = data[:room], data[room:]
                ended = not data
                http.send_data(1, piece, end_stream=ended)
            peer.sendall(http.data_to_send())
            received = peer.recv(MIB)
            assert received
            for event in http.receive_data(received):
                is_headers = isinstance(
                    event, h2.events.ResponseReceived | h2.events.TrailersReceived
                )
                if is_headers and b"grpc-status" in dict(event.headers):
                    return int(dict(event.headers)[b"grpc-status"])


def test_malformed_requests(client):
    good = client.request(
        "InsertKeyValue", kv={"key": "k"}, allow_overwrite=True
    ).SerializeToString()
    zipped = gzip.compress(good)
    assert status_of(client, frame(good)) == 0
    assert status_of(client, frame(zipped, flag=1)) == 0
    assert status_of(client, frame(good), method="NoSuchMethod") == 12
    malformed = [
        b"",
        frame(good)[:3],
        frame(good)[:-1],
        frame(good) * 2,
        frame(good, flag=2),
        frame(good[:-3]),
        frame(b"\xff" * 40),
        frame(good, flag=1),
        frame(zipped[:-4], flag=1),
        frame(zipped[:-5] + b"wrong", flag=1),
        frame(zipped + b"more", flag=1),
    ]
    assert [status_of(client, data) for data in malformed] == [13] * len(malformed)


def test_a_message_past_the_limit(client):
    assert status_of(client, frame(b"only the start", length=512 * MIB + 1)) == 8
    packer = zlib.compressobj(wbits=31)
    zeros = b"".join(packer.compress(bytes(MIB)) for _ in range(513)) + packer.flush()
    assert status_of(client, frame(zeros, flag=1)) == 8


def test_a_value_of_256_mib(client):
    value = random.Random(1).randbytes(4096) * (256 * MIB // 4096)
    stored = client.call(
        "InsertKeyValue", kv={"key": "k", "value": value}, compression=grpc.Compression.Gzip
    )
    assert stored.code == 0
    same = client.call("GetKeyValue", key="k").reply.kv.value == value
    assert same


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + random.Random(2).randbytes(2000),
    ],
    ids=["http1", "garbage"],
)
def test_what_is_not_http2_is_hung_up_on(client, data):
    with client.connect() as peer, client.connect():
        peer.sendall(data)
        while peer.recv(MIB):
            pass


def test_thousands_of_abandoned_gets_keep_the_connection(client):
    gets = [client.start("GetKeyValue", key=f"never/{index}") for index in range(3000)]
    assert client.call("TryGetKeyValue", key="k").code == 5
    for get in gets:
        get.future.cancel()
    assert client.call("InsertKeyValue", kv={"key": "never/7"}).code == 0


def test_errors_about_long_names_keep_their_code(client):
    name = "é%\n" * 20000
    assert client.call("TryGetKeyValue", key=name).code == 5
    answer = client.call("Barrier", barrier_id=name, rank=0, members=[0, 9])
    assert answer.code == 3 and "BarrierError" in answer.payloads
