"""Sequences of calls, each of which returns what it saw. Both services must show the same."""

import random

SIZE = 3


def _ranks(tasks):
    return [task if isinstance(task, int) else task.task_id for task in tasks]


def _entries(answer):
    if answer.code != 0:
        return answer.code
    found = getattr(answer.reply, "kv", [])
    return [(entry.key, entry.value) for entry in ([found] if hasattr(found, "key") else found)]


def _round(answer):
    """The code, and the counter that JAX's client takes from the answer."""
    if answer.code == 0:
        return 0, getattr(answer.reply, "counter", None)
    return answer.code, answer.payloads["BarrierError"].get(2, 0)


def _states(answer):
    described = []
    for info in answer.reply.task_state:
        rank = info.task_id if hasattr(info, "task_id") else info.task.task_id
        described.append(
            (rank, info.state, info.incarnation, info.error_code, info.HasField("error_payload"))
        )
    return sorted(described)


class _Keys:
    def __init__(self, client, dice):
        self.client, self.dice = client, dice
        self.waiting = []

    def key(self):
        parts = self.dice.choices(["a", "b", "ab", "é", "", "a\0b"], k=self.dice.randint(1, 3))
        return "/".join(parts)

    def step(self):
        dice, key = self.dice, self.key()
        # No count passes 32 bits: JAX's service cannot read one back, and ours can.
        values = [
            b"",
            b"7",
            b"-3",
            b" 5",
            b"+4",
            b"1.5",
            b"x\0\xff",
            b"9223372036854775808",
            b"v" * 3000,
        ]
        calls = [
            (
                "InsertKeyValue",
                {
                    "kv": {"key": key, "value": dice.choice(values)},
                    "allow_overwrite": dice.random() < 0.4,
                },
            ),
            ("TryGetKeyValue", {"key": key}),
            ("GetKeyValue", {"key": key}),
            ("GetKeyValueDir", {"directory_key": key}),
            ("DeleteKeyValue", {"key": key, "is_directory": dice.random() < 0.5}),
            ("IncrementKeyValue", {"key": key, "increment": dice.choice([1, -9, 2**20])}),
        ]
        ((method, fields),) = dice.choices(calls, weights=[6, 2, 2, 3, 1, 3])
        if not self.client.has(method):
            return None
        if method == "GetKeyValue":
            self.waiting.append((key, self.client.start(method, **fields)))
            result = None
        else:
            result = _entries(self.client.call(method, **fields))
        woken = [
            get for get in self.waiting if self.client.call("TryGetKeyValue", key=get[0]).code == 0
        ]
        self.waiting = [get for get in self.waiting if get not in woken]
        return method, key, result, [_entries(call.answer()) for _, call in woken]


class _Barriers:
    """Mostly as JAX's client calls them, and now and then with a mistake."""

    def __init__(self, client, dice, mistakes):
        self.client, self.dice, self.mistakes = client, dice, mistakes
        self.groups = {"all": [], "listed": [2, 0, 1], "pair": [0, 2], "one": [1]}
        self.counters = {}
        self.waiting = {name: {} for name in self.groups}

    def _note(self, name, rank, answer):
        code, counter = _round(answer)
        self.counters[name, rank] = counter + 1
        return rank, code, counter

    def step(self):
        dice = self.dice
        name = dice.choice(list(self.groups))
        members, waiting = self.groups[name], self.waiting[name]
        rank = dice.choice([rank for rank in members or range(SIZE) if rank not in waiting])
        counter = self.counters.get((name, rank), 0)
        mistake = dice.choice(self.mistakes) if waiting and dice.random() < 0.25 else None
        if mistake == "cancel":
            answer = self.client.call("CancelBarrier", barrier_id=name, rank=rank, counter=counter)
            result, ended = answer.code, answer.code == 0
        else:
            call, answer = self.client.park(
                "Barrier",
                barrier_id=name,
                barrier_timeout_in_ms=600_000,
                rank=1 if mistake == "outsider" and name == "pair" else rank,
                members=[0, 1] if mistake == "members" else members,
                counter=counter + 5 if mistake == "counter" else counter,
            )
            ended = call is None
            result = self._note(name, rank, answer) if ended else "waits"
            if not ended:
                waiting[rank] = call
        released = []
        while ended and waiting:
            other, call = waiting.popitem()
            released.append(self._note(name, other, call.answer()))
        return name, rank, counter, mistake, result, released


def random_calls(client, seed=20, steps=700):
    client.register_all(SIZE)
    dice = random.Random(seed)
    parts = [
        _Keys(client, dice),
        _Barriers(client, dice, ["cancel", "outsider", "members", "counter"]),
    ]
    return [dice.choice(parts).step() for _ in range(steps)]


def barrier_timeout(client):
    client.register_all(SIZE)
    seen = []
    for rank, counter, timeout in [(0, 0, 0), (1, 0, 600_000), (1, 1, 1)]:
        fields = {"barrier_id": "late", "barrier_timeout_in_ms": timeout, "counter": counter}
        seen.append(_round(client.call("Barrier", rank=rank, **fields)))
    return [*seen, client.call("Heartbeat", rank=0, incarnation=100).code]


def membership(client):
    stranger = client.register(SIZE).answer()
    seen = [stranger.code, "CoordinationServiceError" in stranger.payloads]
    client.register_all(SIZE)
    seen.append(client.register(1).answer().code)
    seen += [client.call("Heartbeat", rank=rank, incarnation=101).code for rank in (1, SIZE)]
    polls = [client.park("PollForError", rank=rank)[0] for rank in range(SIZE)]
    shutdowns = [client.start("ShutdownTask", rank=rank) for rank in range(SIZE)]
    return seen + [call.answer().code for call in shutdowns + polls]


def _failure(client, cause):
    client.register_all(SIZE)
    poll, _ = client.park("PollForError", rank=0)
    fields = {"barrier_id": "b", "barrier_timeout_in_ms": 600_000, "rank": 0}
    barrier, _ = client.park("Barrier", **fields)
    return [
        cause(),
        poll.answer().code,
        _round(barrier.answer()),
        client.call("PollForError", rank=2).code,
        client.call("PollForError", rank=1).code,
        client.call("Heartbeat", rank=1, incarnation=101).code,
        client.call("Heartbeat", rank=0, incarnation=100).code,
        _round(client.call("Barrier", **fields | {"barrier_id": "later"})),
        client.call("InsertKeyValue", kv={"key": "still", "value": b"works"}).code,
    ]


def second_incarnation(client):
    return _failure(client, lambda: client.register(1, incarnation=999).answer().code)


def wrong_heartbeat(client):
    return _failure(client, lambda: client.call("Heartbeat", rank=1, incarnation=999).code)


def reported_error(client):
    if not client.has("ReportErrorToService") or client.has("ResetTask"):
        return None  # only the clients of 0.11.1 and later make this call
    fields = {"rank": 1, "error_code": 8, "error_message": "out of memory"}
    return _failure(client, lambda: client.call("ReportErrorToService", **fields).code)


def other_service(client):
    client.register_all(SIZE)
    client.service_incarnation += 1
    answer = client.call("TryGetKeyValue", key="k")
    named = answer.payloads.get("ServiceMismatchError", {}).get(1)
    return answer.code, named == client.service_incarnation - 1


def _alive(answer):
    reply = answer.reply
    ranks = _ranks(reply.alive_task_ids if hasattr(reply, "alive_task_ids") else reply.alive_tasks)
    incarnations = getattr(reply, "incarnations", [0] * len(ranks))
    return sorted(zip(ranks, incarnations, strict=True))


def live_tasks(client):
    """For a recoverable job."""
    client.register_all(SIZE)
    seen = [client.call("GetAliveTasks", rank=0, members=[1, 2]).code]
    everyone = list(range(SIZE))
    calls = [client.start("GetAliveTasks", rank=rank, members=everyone) for rank in everyone]
    seen += [_alive(call.answer()) for call in calls]
    calls = [client.start("GetAliveTasks", rank=rank, members=everyone) for rank in (0, 2)]
    client.call("ShutdownTask", rank=1)
    return seen + [_alive(call.answer()) for call in calls]


def _watch_until(client, state):
    """Follows the watch, as a GPU rank does, until rank 1 is in `state`."""
    answer = client.watch(-1).answer()
    while _states(answer)[1][1] != state:
        answer = client.watch(answer.reply.version_number).answer()
    return answer


def watches(client):
    if not (client.has("WatchTasks") or client.has("WatchJobState")):
        return None
    client.register_all(SIZE)
    connected = client.watch(-1).answer()
    version = connected.reply.version_number
    parked = client.watch(version)
    outdated = client.watch(version - 1).answer()
    seen = [_states(connected), _states(outdated), outdated.reply.version_number == version]
    client.call("Heartbeat", rank=1, incarnation=999)
    # Had it not waited for the change, it would show rank 1 connected.
    changed = parked.answer()
    return [*seen, _states(changed), changed.reply.version_number > version]


def watch_of_shutdown(client):
    if not (client.has("WatchTasks") or client.has("WatchJobState")):
        return None
    client.register_all(SIZE)
    for call in [client.start("ShutdownTask", rank=rank) for rank in range(SIZE)]:
        call.answer()
    return _states(_watch_until(client, 2))


def recovery(client):
    """For a recoverable job."""
    client.register_all(SIZE)
    poll, _ = client.park("PollForError", rank=0)
    fields = {"barrier_id": "b", "barrier_timeout_in_ms": 600_000}
    waiting = [client.park("Barrier", rank=rank, **fields)[0] for rank in (0, 2)]
    seen = [client.register(1, incarnation=999).answer().code]
    waiting.append(client.start("Barrier", rank=1, **fields))
    seen += [_round(call.answer()) for call in waiting]
    seen.append(client.call("ShutdownTask", rank=0).code)
    return [*seen, poll.answer().code]


SEQUENCES = [
    random_calls,
    barrier_timeout,
    membership,
    second_incarnation,
    wrong_heartbeat,
    reported_error,
    other_service,
    watches,
    watch_of_shutdown,
]
RECOVERABLE_SEQUENCES = [recovery, live_tasks]
