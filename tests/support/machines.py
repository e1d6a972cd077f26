"""Describes GPU and TPU hosts for JAXRUN_SYSROOT, and stands in for their metadata server.

Each `*_host` function writes under `root`, and returns the variables that point jaxrun there.
"""

import argparse
import http.server
import json
import threading
from pathlib import Path

INSTANCE = "/computeMetadata/v1/instance/"
CPUS = 16
# By generation: the PCI device, its subsystem, the device files' prefix, and functions per chip.
TPU_CHIPS = {
    "v2": ("0x0027", "0x004e", "accel", 1),
    "v3": ("0x0027", "0x004f", "accel", 1),
    "v4": ("0x005e", "0x0000", "accel", 1),
    "v5e": ("0x0063", "0x0000", "vfio/", 1),
    "v5p": ("0x0062", "0x0000", "vfio/", 1),
    "v6e": ("0x006f", "0x0000", "vfio/", 1),
    "tpu7x": ("0x0076", "0x0000", "vfio/", 2),
}


def _write(root, path, text=""):
    file = Path(root, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{text}\n")


def _write_pci(root, address, **files):
    for name, text in files.items():
        _write(root, f"sys/bus/pci/devices/{address}/{name}", text)


def cpu_host(root, cpus=None):
    """A host without accelerators. Ranks can start only on CPUs that really exist, so `cpus`, a
    count, is for `jaxrun env`; without it the host has this process's own."""
    Path(root).mkdir(parents=True, exist_ok=True)
    if cpus is not None:
        _write(root, "sys/devices/system/cpu/online", f"0-{cpus - 1}")
    return {"JAXRUN_SYSROOT": str(root)}


def nvidia_host(root, gpus, *, denied=(), numa=False):
    """GPU i has the UUID GPU-i, padded to eight digits. Those in `denied` have no device file.
    With `numa` the host has 16 CPUs, and each half of the GPUs is near one half of them."""
    _write(root, "dev/nvidiactl")
    for gpu in range(gpus):
        address = f"0000:{0x10 + gpu:02x}:00.0"
        facts = f"GPU UUID: \t GPU-{gpu:08}\nBus Location: \t {address}\nDevice Minor: \t {gpu}"
        _write(root, f"proc/driver/nvidia/gpus/{address}/information", facts)
        if gpu not in denied:
            _write(root, f"dev/nvidia{gpu}")
        if numa:
            node, half = 2 * gpu // gpus, CPUS // 2
            near = f"{node * half}-{(node + 1) * half - 1}"
            _write_pci(root, address, numa_node=node, local_cpulist=near)
    return cpu_host(root, CPUS if numa else None)


def amd_host(root, gpus):
    nodes = "sys/class/kfd/kfd/topology/nodes"
    _write(root, "dev/kfd")
    _write(root, f"{nodes}/0/properties", "simd_count 0")
    for gpu in range(gpus):
        minor = 128 + gpu
        _write(root, f"{nodes}/{gpu + 1}/properties", f"simd_count 440\ndrm_render_minor {minor}")
        _write(root, f"dev/dri/renderD{minor}")
    return cpu_host(root)


def tpu_host(root, generation="v4", chips=4, *, metadata=None, privileged=True, holder=None):
    """`metadata` is the HOST:PORT of a Metadata; without it, jaxrun is told to ask no server.
    A host that is not `privileged` has no device files. `holder` is a pid that has chip 0 open."""
    device, subsystem, prefix, functions = TPU_CHIPS[generation]
    for node in range(chips * functions):
        address = f"0000:00:{4 + node // functions:02x}.{node % functions}"
        _write_pci(root, address, vendor="0x1ae0", device=device, subsystem_device=subsystem)
        if privileged:
            _write(root, f"dev/{prefix}{node}")
    if holder is not None:
        _write(root, f"proc/{holder}/comm", "python3")
        Path(root, f"proc/{holder}/fd").mkdir()
        Path(root, f"proc/{holder}/fd/3").symlink_to(f"/dev/{prefix}0")
    server = {"GCE_METADATA_IP": metadata} if metadata else {"TPU_SKIP_MDS_QUERY": "true"}
    return cpu_host(root) | server


def slice_attributes(tpu_type, worker, hosts, *, triples=False, **tpu_env):
    """What one worker's metadata says. `triples` gives the older form of the endpoints, and other
    keywords, such as MEGASCALE_NUM_SLICES, go into tpu-env."""
    endpoints = [f"w-{i}:{1000 + i}:{host}" if triples else host for i, host in enumerate(hosts)]
    settings = {"ACCELERATOR_TYPE": tpu_type, "WORKER_ID": worker, **tpu_env}
    return {
        "accelerator-type": tpu_type,
        "agent-worker-number": str(worker),
        "worker-network-endpoints": ",".join(endpoints),
        "tpu-env": "".join(f"{key}: '{value}'\n" for key, value in settings.items()),
    }


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        folder, _, key = self.path.removeprefix(INSTANCE).rpartition("/")
        values = {"attributes": self.server.attributes, "": self.server.instance}.get(folder, {})
        answer = values.get(key, 404)
        with self.server.news:
            self.server.asked.append(key)
            self.server.news.notify_all()
        if self.headers["Metadata-Flavor"] != "Google":
            self.send_error(403)
        elif answer is None:
            self.rfile.read()
        elif isinstance(answer, int):
            self.send_error(answer)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer.encode())))
            self.end_headers()
            self.wfile.write(answer.encode())

    def log_message(self, *args):
        pass


class Metadata(http.server.ThreadingHTTPServer):
    """Serves on loopback within a `with` block. An attribute is its text, an HTTP status to fail
    with, or None to stay silent until the client gives up. `asked` lists the keys requested."""

    def __init__(self, attributes, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.attributes = attributes
        self.instance = {}  # what is not an attribute, such as "preempted"
        self.asked = []
        self.news = threading.Condition()
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def wait_until_asked(self, key, count):
        with self.news:
            assert self.news.wait_for(lambda: self.asked.count(key) >= count, 90)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def main():
    parser = argparse.ArgumentParser(
        description="Serve metadata on loopback, as inside a testbed host. Prints its address."
    )
    parser.add_argument("attributes", type=json.loads, help="a JSON object")
    parser.add_argument("--port", type=int, default=0)
    arguments = parser.parse_args()
    server = Metadata(arguments.attributes, arguments.port)
    print(server.address, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
