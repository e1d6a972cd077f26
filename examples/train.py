"""Trains a small network, data-parallel over all devices of the job.

    python examples/train.py
    jaxrun -n 4 examples/train.py

Both print the same losses. There is no start-up code: under jaxrun, a process joins the job when
it first uses JAX.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Params = dict[str, jax.Array]
FEATURES, HIDDEN = 8, 32
LEARNING_RATE = 0.1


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


def main() -> None:
    parser = argparse.ArgumentParser(description="Data-parallel training of a small network.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=240, help="examples a step, over all devices")
    args = parser.parse_args()
    if args.batch < 1 or args.batch % jax.device_count():
        parser.error(f"--batch must be a multiple of the {jax.device_count()} devices")

    mesh = Mesh(np.array(jax.devices()), ("data",))
    replicated = NamedSharding(mesh, PartitionSpec())
    split = NamedSharding(mesh, PartitionSpec("data"))
    step_fn = jax.jit(train_step, out_shardings=replicated)

    params = {name: place(value, replicated) for name, value in initial_params().items()}
    for step in range(1, args.steps + 1):
        inputs, targets = make_batch(step, args.batch)
        params, loss = step_fn(params, place(inputs, split), place(targets, split))
        value = float(loss)
        if jax.process_index() == 0 and (step % 20 == 0 or step in (1, args.steps)):
            print(f"step {step}: loss {value:.6f}")


if __name__ == "__main__":
    main()
