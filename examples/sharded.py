"""A converted loop and its gradient on several devices, with JAX's own sharding.

A cloud of particles is damped until it comes to rest. Each device holds some of the particles, and
its share of every element of the list. Without an accelerator, eight CPU devices are simulated.

    python examples/sharded.py
"""

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import autolist


@autolist.convert(capacity=200)
def settle(damping, position):
    velocity, path = jnp.zeros_like(position), [position]
    while jnp.mean(path[-1] ** 2 + velocity**2) > 1e-3:
        velocity = (1 - damping) * velocity - 0.3 * jnp.sin(path[-1])
        path.append(path[-1] + 0.3 * velocity)
    return path


@autolist.convert(capacity=200)
def cost(damping, position):
    return sum(jnp.mean(x**2) for x in settle(damping, position))


def main():
    mesh = jax.make_mesh((jax.device_count(),), ("particles",), (AxisType.Auto,))
    start = jax.random.uniform(jax.random.key(0), (1024 * mesh.size, 3), minval=-1)
    spread = jax.device_put(start, NamedSharding(mesh, PartitionSpec("particles")))

    path = jax.jit(settle)(0.2, spread)
    held = path[-1].addressable_shards[0].data.shape
    print(f"{len(path)} positions of shape {start.shape}; each of {mesh.size} devices holds {held}")
    for title, position in ("One device", start), ("All devices", spread):
        value, slope = jax.jit(jax.value_and_grad(cost))(0.2, position)
        print(f"{title}: cost {value:.4f}, derivative by the damping {slope:.4f}")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    main()
