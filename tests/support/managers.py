"""Objects with the `managedFields` and owners that an API server would record."""

import json


def entry(manager, fields, **more):
    return {"manager": manager, "operation": "Update", "fieldsV1": fields, **more}


def whole(manager, body):
    """The entry of the manager that created `body`."""
    content = {k: v for k, v in body.items() if k not in ("apiVersion", "kind", "metadata")}
    return entry(manager, {f"f:{key}": _fields(value) for key, value in content.items()})


def in_container(name, fields):
    containers = {"f:containers": {_item(name): fields}}
    return {"f:spec": {"f:template": {"f:spec": containers}}}


def written(body, *entries):
    return body | {"metadata": body["metadata"] | {"managedFields": list(entries)}}


def owned_by(body, kind, **more):
    owners = [*body["metadata"].get("ownerReferences", ()), {"kind": kind, "name": "one", **more}]
    return body | {"metadata": body["metadata"] | {"ownerReferences": owners}}


def _fields(value):
    if isinstance(value, dict):
        return {".": {}} | {f"f:{key}": _fields(item) for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(each, dict) and "name" in each for each in value):
        return {_item(each["name"]): _fields(each) for each in value}
    return {}


def _item(name):
    return "k:" + json.dumps({"name": name}, separators=(",", ":"))
