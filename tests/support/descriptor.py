"""Reads the coordination protocol out of a jaxlib, so that tests speak it as that release does.

As a program it prints the protocol, for comparing a new release with the last known one:

    python tests/support/descriptor.py PYTHON
"""

import functools
import mmap
import re
import subprocess
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2

FILE_NAME_END = b"coordination_service.proto\x12"
SYNTAX_FIELD = 12  # the last field of a serialised file


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def _file_at(data, name_end):
    start = next(
        at
        for at in range(name_end - 2, name_end - 130, -1)
        if data[at : at + 2] == bytes([10, name_end - at - 2])
    )
    at, tag = start, 0
    while tag >> 3 != SYNTAX_FIELD:
        tag, at = _varint(data, at)
        length, at = _varint(data, at)
        at += length
    return descriptor_pb2.FileDescriptorProto.FromString(data[start:at])


@functools.cache
def protocol_of(python):
    """The FileDescriptorProto of the service that this Python's jaxlib calls."""
    where = "import jaxlib; print(jaxlib.__path__[0])"
    folder = Path(subprocess.check_output([python, "-c", where], text=True).strip())
    names = ("libjax_common.so", "xla_extension.so")
    library = next(folder / name for name in names if (folder / name).exists())
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for found in re.finditer(re.escape(FILE_NAME_END), data):
            protocol = _file_at(data, found.end() - 1)
            if data.find(f"/{protocol.package}.CoordinationService/".encode(), 0) >= 0:
                return protocol
    raise LookupError(f"{library} holds no coordination service")


def main():
    protocol = protocol_of(sys.argv[1])
    print("package", protocol.package)
    for method in protocol.service[0].method:
        print("rpc", method.name)
    for message in protocol.message_type:
        for field in message.field:
            kind = field.type_name or field.Type.Name(field.type)
            print(message.name, field.number, field.name, field.Label.Name(field.label), kind)


if __name__ == "__main__":
    main()
