"""64 hosts."""

import os

from support.tasks import Tasks, statuses

HOSTS = os.environ.get("TESTBED_NODES", "").split()


def test_all_join_and_finish(jaxrun):
    assert (
        statuses(Tasks(jaxrun, 64, hosts=HOSTS).start_all("--log-dir", "logs", "--", "true"))
        == [0] * 64
    )
    started = [event for event in jaxrun.events() if event["event"] == "rank_started"]
    assert {event["rank"]: event["host"] for event in started} == dict(enumerate(HOSTS))


def test_one_failure_ends_all(jaxrun):
    program = ("--", "sh", "-c", '[ "$JAXRUN_RANK" != 41 ] || exit 7; exec sleep infinity')
    jobs = Tasks(jaxrun, 64, hosts=HOSTS).start_all(*program)
    assert statuses(jobs) == [7] * 64 and jobs[0].said[0].startswith(
        "rank 41 on node42 failed first"
    )
