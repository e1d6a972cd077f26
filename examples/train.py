"""Trains a small network, data-parallel over all devices of the job.

    python examples/train.py
    jaxrun -n 4 examples/train.py
    jaxrun -n 4 --max-restarts 3 examples/train.py --checkpoints /shared/run1

All print the same losses. There is no start-up code: under jaxrun, a process joins the job when
it first uses JAX. With --checkpoints, which needs orbax-checkpoint, it saves now and then and when
it is preempted, and resumes from the newest save.
"""

import argparse
import hashlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Params = dict[str, jax.Array]
FEATURES, HIDDEN = 8, 32
LEARNING_RATE = 0.1


class Checkpoints:
    """A folder that all hosts share. Every rank makes the same calls."""

    def __init__(self, folder: Path, every: int) -> None:
        import orbax.checkpoint as ocp

        self._args = ocp.args
        options = ocp.CheckpointManagerOptions(
            save_interval_steps=every,
            max_to_keep=2,
            # A killed attempt may leave a save half written, which must not be in the way.
            cleanup_tmp_directories=True,
            # A save in the background can make a lone process miss its preemption.
            enable_async_checkpointing=False,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def resume(self, params: Params) -> tuple[int, Params]:
        step = self._manager.latest_step()
        if step is None:
            return 0, params
        return step, self._manager.restore(step, args=self._args.StandardRestore(params))

    def after_step(self, step: int, params: Params, is_last: bool) -> bool:
        """Saves if it is time to. True if the job is preempted, at the same step in every rank."""
        is_preempted: bool = self._manager.reached_preemption(step)
        self._manager.save(step, args=self._args.StandardSave(params), force=is_last)
        return is_preempted


def initial_params() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        "hidden": random.standard_normal((FEATURES, HIDDEN), np.float32) / FEATURES**0.5,
        "bias": np.zeros(HIDDEN, np.float32),
        "output": random.standard_normal(HIDDEN, np.float32) / HIDDEN**0.5,
    }


def make_batch(step: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The whole job's batch, which depends on the step alone and not on the number of ranks."""
    inputs = np.random.default_rng([1, step]).standard_normal((size, FEATURES), np.float32)
    return inputs, np.sin(inputs[:, 0]) + 0.5 * np.tanh(inputs[:, 1] - inputs[:, 2])


def place(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Gives each of this rank's devices its part of `array`."""
    return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])


def loss_of(params: Params, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    predictions = jnp.tanh(inputs @ params["hidden"] + params["bias"]) @ params["output"]
    return jnp.mean((predictions - targets) ** 2)


def train_step(params: Params, inputs: jax.Array, targets: jax.Array) -> tuple[Params, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(params, inputs, targets)
    return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, params, gradients), loss


def digest(params: Params) -> str:
    values = b"".join(np.asarray(params[name]).tobytes() for name in sorted(params))
    return hashlib.sha256(values).hexdigest()[:16]


def say(text: str) -> None:
    if jax.process_index() == 0:
        print(text)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Data-parallel training of a small network.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=240, help="examples a step, over all devices")
    parser.add_argument("--checkpoints", type=Path, metavar="DIR", help="save and resume here")
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    args = parser.parse_args()
    if args.batch < 1 or args.batch % jax.device_count():
        parser.error(f"--batch must be a multiple of the {jax.device_count()} devices")
    return args


def main() -> None:
    args = read_arguments()
    mesh = Mesh(np.array(jax.devices()), ("data",))
    replicated = NamedSharding(mesh, PartitionSpec())
    split = NamedSharding(mesh, PartitionSpec("data"))
    step_fn = jax.jit(train_step, out_shardings=replicated)

    params = {name: place(value, replicated) for name, value in initial_params().items()}
    checkpoints = Checkpoints(args.checkpoints, args.save_every) if args.checkpoints else None
    done, params = checkpoints.resume(params) if checkpoints else (0, params)
    if done:
        say(f"resumed after step {done}")
    for step in range(done + 1, args.steps + 1):
        inputs, targets = make_batch(step, args.batch)
        params, loss = step_fn(params, place(inputs, split), place(targets, split))
        value = float(loss)
        if step % 20 == 0 or step in (1, args.steps):
            say(f"step {step}: loss {value:.6f}")
        if checkpoints and checkpoints.after_step(step, params, is_last=step == args.steps):
            print(f"preempted: saved step {step}")
            return
    say(f"parameters {digest(params)}")


if __name__ == "__main__":
    main()
