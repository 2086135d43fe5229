"""Random spec edits against the stand-in's own diff and its own AKS."""

import copy
import random
from collections import Counter

from moorage.model.aks.sdk_types import pool_shape, settings_shape
from moorage.model.aks.sensitive import WRITE_ONLY
from sandbox.azure import diff, schema, service
from tests.aks.bench import Bench
from tests.aks.bodies import REMOVE, leaves

TEXTS = ["x", "1.29", "1.30", "1.31", "1.31.2", "1.33", "Standard_D2s_v5", "10.1.0.0/16"]
SEED, ROUNDS = 20250901, 600


def paths_in(shape, path):
    if shape.kind == "object":
        for name, inner in shape.fields.items():
            yield from paths_in(inner, (*path, name))
    elif path not in WRITE_ONLY:
        yield ".".join(path), shape


def random_value(rng, shape, path):
    if shape.kind == "object":
        return {
            name: random_value(rng, shape.fields[name], name) for name in sorted(shape.required)
        }
    if shape.kind == "map":
        return {"key": random_value(rng, shape.item, "")}
    if shape.kind == "list":
        return [random_value(rng, shape.item, "") for _ in range(rng.randrange(3))]
    if path.endswith(("kubernetesVersion", "orchestratorVersion")):
        return rng.choice(TEXTS[1:6])
    options = {"text": shape.choices or TEXTS, "boolean": [True, False]}
    return rng.choice(options.get(shape.kind, range(12)))


def test_no_edit_plans_a_replacement_or_a_request_that_aks_rejects(arm_schema):
    rng, bench = random.Random(SEED), Bench()
    everything = dict(paths_in(settings_shape(), ()))
    for pool in bench.spec["pools"]:
        everything |= paths_in(pool_shape(), ("pools", pool))
    named = [path for path in leaves(bench.spec) if path in everything]
    stored = {None: bench.adoption.cluster, **bench.adoption.pools}
    # Each path alone, so that none is left to chance, then several at a time.
    choices = [
        [path] for path in everything if not path.startswith(("pools.system", "pools.burst"))
    ]
    choices += [
        rng.sample(rng.choice([named, list(everything)]), rng.randint(2, 3)) for _ in range(ROUNDS)
    ]
    seen = Counter()
    for paths in choices:
        change = {
            path: REMOVE
            if len(paths) > 1 and rng.random() < 0.2
            else random_value(rng, everything[path], path)
            for path in paths
        }
        plan = bench.plan(change)
        if plan.findings.refusals:
            seen["refused"] += 1
            continue
        azure = copy.deepcopy(bench.body)
        for pool, step in {None: plan.cluster, **plan.pools}.items():
            if step.action == "keep":
                continue
            seen["written"] += 1
            kind = schema.POOL if pool else schema.CLUSTER
            # Without the step's ignore_changes, so that the rules alone have to hold.
            found = list(diff.changes(kind, stored[pool].inputs, step.inputs))
            assert found, change
            assert not any(each.replaces for each in found), change
            tree = arm_schema[kind]["inputs"]
            names = dict.fromkeys(schema.NAMES, "name")
            assert not list(schema.missing({**step.inputs, **names}, tree)), change
            body = schema.to_body(kind, step.inputs, tree)
            if pool:
                service.put_pool(azure, pool, body["properties"], tree)
            else:
                service.put_cluster(azure, body, tree)
    print(len(choices), "edits:", dict(seen))
    assert min(seen["refused"], seen["written"]) > 150
