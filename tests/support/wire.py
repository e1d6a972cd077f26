"""A gRPC client of the coordination service, and the two services to point it at."""

import dataclasses
import queue
import socket
import sys

import grpc
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    empty_pb2,
    message_factory,
    unknown_fields,
)

from support import descriptor
from support.jobs import PATIENCE

STOCK_SERVICE = """
import inspect, socket, sys
from jax._src import distributed
size, heartbeat, recoverable = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "True"
make = (getattr(distributed, "_jax", None) or distributed.xla_extension).get_distributed_runtime_service
options = {"heartbeat_timeout": heartbeat}
if "heartbeat_timeout" not in make.__doc__:
    options = {"heartbeat_interval": 1, "max_missing_heartbeats": heartbeat}
if "recoverable" in make.__doc__:
    options["recoverable"] = recoverable
reserved = socket.socket()
reserved.bind(("127.0.0.1", 0))
reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
address = "127.0.0.1:%d" % reserved.getsockname()[1]
service = make(address, size, **options)
print("serving", size, "ranks on", address, flush=True)
__import__("signal").pause()
"""


@dataclasses.dataclass
class Answer:
    code: int
    reply: object = None
    message: str = ""
    payloads: dict = dataclasses.field(default_factory=dict)


def _fields(data):
    """The fields of any message, as (number, value)."""
    found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
    return [(field.field_number, field.data) for field in found]


class Call:
    def __init__(self, future):
        self.future = future

    def answer(self):
        error = self.future.exception(PATIENCE)
        if error is None:
            return Answer(0, self.future.result())
        trailer = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
        entries = [dict(_fields(entry)) for _, entry in _fields(trailer)]
        payloads = {
            entry[1].decode().removeprefix("type.googleapis.com/tensorflow."): dict(
                _fields(entry.get(2, b""))
            )
            for entry in entries
        }
        return Answer(error.code().value[0], None, error.details(), payloads)


def first_to_end(*calls):
    ended = queue.SimpleQueue()
    for call in calls:
        call.future.add_done_callback(lambda _, call=call: ended.put(call))
    return ended.get(timeout=PATIENCE)


class Client:
    """Speaks for any rank, in the dialect of one jaxlib, with the messages found in it."""

    def __init__(self, address, python=sys.executable, recoverable=False):
        protocol = descriptor.protocol_of(python)
        pool = descriptor_pool.DescriptorPool()
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(any_pb2.DESCRIPTOR.serialized_pb))
        pool.Add(protocol)
        self.service = pool.FindServiceByName(f"{protocol.package}.CoordinationService")
        self.address = address
        self.channel = grpc.insecure_channel(
            address, [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        )
        self.service_incarnation = 0
        self.recoverable = recoverable

    def connect(self):
        """A bare socket to the same service."""
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), PATIENCE)

    def has(self, method):
        return method in self.service.methods_by_name

    def _task(self, rank):
        return {"job_name": "jax_worker", "task_id": rank, "recoverable": self.recoverable}

    def request(self, method, rank=None, members=(), **fields):
        request_type = self.service.methods_by_name[method].input_type
        dialects_own = {
            "incarnations": {"service_incarnation": self.service_incarnation},
            "job_name": "jax_worker",
            "task_ids": members,
            "tasks": [self._task(member) for member in members],
        }
        if rank is not None:
            for name in ("source_task", "requesting_task", "error_origin"):
                dialects_own |= {name: self._task(rank), f"{name}_id": rank}
        known = {
            name: value
            for name, value in dialects_own.items()
            if name in request_type.fields_by_name
        }
        return message_factory.GetMessageClass(request_type)(**known | fields)

    def path(self, method):
        return f"/{self.service.full_name}/{method}"

    def start(self, method, *, compression=None, **fields):
        reply_type = message_factory.GetMessageClass(
            self.service.methods_by_name[method].output_type
        )
        stub = self.channel.unary_unary(self.path(method), None, reply_type.FromString)
        request = self.request(method, **fields).SerializeToString()
        return Call(stub.future(request, compression=compression, wait_for_ready=True))

    def call(self, method, **fields):
        return self.start(method, **fields).answer()

    def register(self, rank, incarnation=None):
        return self.start("RegisterTask", rank=rank, incarnation=incarnation or 100 + rank)

    def register_all(self, size):
        for call in [self.register(rank) for rank in range(size)]:
            answer = call.answer()
            assert answer.code == 0, answer
            ((_, self.service_incarnation),) = answer.reply.ListFields()

    def park(self, method, **fields):
        """Makes a call twice. A service cancels the older of two that wait, so this returns only
        once it has handled them: with the call that waits, or else with the answer."""
        twins = [self.start(method, **fields) for _ in range(2)]
        first = first_to_end(*twins)
        twins.remove(first)
        answer = first.answer()
        replaced = any(words in answer.message for words in ("same task", "same rank", "again"))
        if answer.code == 1 and replaced:
            return twins[0], None
        twins[0].answer()
        return None, answer

    def watch(self, version):
        return self.start(
            "WatchTasks" if self.has("WatchTasks") else "WatchJobState", version_number=version
        )


def serve(jaxrun, service, size, python=sys.executable, heartbeat=100, recoverable=False):
    """Starts the native or the stock service, and returns its job and a client."""
    if service == "native":
        options = ["--heartbeat-timeout", heartbeat] + ["--recoverable"] * recoverable
        job = jaxrun.start("serve", "--listen", "127.0.0.1:0", "-n", size, *options)
    else:
        job = jaxrun.spawn(python, "-c", STOCK_SERVICE, size, heartbeat, recoverable)
    (address,) = job.expect(r"serving \d+ ranks on (\S+)\n")
    return job, Client(address, python, recoverable)
