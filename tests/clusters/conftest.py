import os

import pytest


@pytest.fixture(autouse=True)
def inside_a_testbed():
    """Outside one, these tests would talk to whatever cluster this machine belongs to."""
    if "TESTBED_DIR" not in os.environ and not os.environ.get("KUBECONFIG", "").startswith(
        "/run/k8s."
    ):
        pytest.fail("run these through tests/clusters/run, or make test-clusters")
