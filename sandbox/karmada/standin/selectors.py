"""Which templates and which clusters a policy selects."""

from sandbox.api import Object, dig
from sandbox.karmada.standin.marks import labels

NO_MATCH, BY_KIND, BY_LABELS, BY_NAME = range(4)


def _satisfies(values: list[str], requirement: Object) -> bool:
    listed = any(value in requirement.get("values", []) for value in values)
    outcomes = {"In": listed, "NotIn": not listed, "Exists": values, "DoesNotExist": not values}
    return bool(outcomes[requirement["operator"]])


def _labels_match(obj: Object, selector: Object) -> bool:
    own = labels(obj)
    return selector.get("matchLabels", {}).items() <= own.items() and all(
        _satisfies([own[rule["key"]]] if rule["key"] in own else [], rule)
        for rule in selector.get("matchExpressions", [])
    )


def _specificity(template: Object, selector: Object) -> int:
    place = template["metadata"]
    if (selector["apiVersion"], selector["kind"]) != (template["apiVersion"], template["kind"]):
        return NO_MATCH
    if selector.get("namespace") and selector["namespace"] != place.get("namespace"):
        return NO_MATCH
    # A name makes Karmada ignore the label selector beside it.
    if selector.get("name"):
        return BY_NAME if selector["name"] == place["name"] else NO_MATCH
    if "labelSelector" in selector:
        return BY_LABELS if _labels_match(template, selector["labelSelector"]) else NO_MATCH
    return BY_KIND


def specificity(template: Object, policy: Object) -> int:
    """How closely the policy names the template. One without selectors selects everything."""
    if policy["metadata"].get("namespace") not in (None, template["metadata"].get("namespace")):
        return NO_MATCH
    selectors = policy["spec"].get("resourceSelectors", [])
    return max((_specificity(template, selector) for selector in selectors), default=BY_KIND)


def cluster_matches(cluster: Object, affinity: Object | None) -> bool:
    affinity, name, spec = affinity or {}, cluster["metadata"]["name"], cluster["spec"]
    fields = {key: [spec[key]] if spec.get(key) else [] for key in ("provider", "region")}
    fields["zone"] = spec.get("zones", [])
    field_rules = dig(affinity, "fieldSelector", "matchExpressions") or []
    return (
        name not in affinity.get("exclude", [])
        and name in (affinity.get("clusterNames") or [name])
        and _labels_match(cluster, affinity.get("labelSelector", {}))
        and all(_satisfies(fields[rule["key"]], rule) for rule in field_rules)
    )
