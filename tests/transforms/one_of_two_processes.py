"""Runs sharded loops with one other process, and prints their values and derivatives."""

import json
import sys

import jax

address, rank = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address,
    num_processes=2,
    process_id=rank,
    coordinator_bind_address=address,
    cluster_detection_method="deactivate",
    initialization_timeout=60,
)


def main():
    # These make arrays, which must wait until the processes have met.
    import autolist
    from tests.transforms.sharded_programs import XS, energy, recurrence, until_small

    mesh = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,))
    sharding = jax.NamedSharding(mesh, jax.P(None, "d"))
    xs = jax.make_array_from_callback(XS.shape, sharding, lambda index: XS[index])
    assert not xs.is_fully_addressable
    results = {}
    for fn in recurrence, until_small:
        loss = autolist.convert(energy(fn), capacity=32)
        results[fn.__name__] = [float(x) for x in jax.jit(jax.value_and_grad(loss))(0.75, xs)]
    print(json.dumps(results))


main()
