"""Karmada's own failover needs five things, and evicts nothing while one of them is missing."""

from collections.abc import Iterator

from moorage.base.problems import Problem, warning
from moorage.kube.objects import Ref, dig, maps_at
from moorage.model.stack import Stack

_FLAG = "enable-no-execute-taint-eviction"


def judge_failover(stack: Stack) -> Iterator[Problem]:
    """Warn once where a policy or the chart's values ask for it."""
    plane = stack.control_plane
    manager = dig(plane and plane.values, "controllerManager")
    has_gate = dig(manager, "featureGates", "Failover") in (True, "true")
    asking = [each for each in stack.policies if dig(each.data, "spec", "failover", "cluster")]
    if not (plane and (has_gate or asking)):
        return
    missing = []
    if plane.host and not has_gate:
        missing.append("controllerManager.featureGates.Failover in the control plane's `values`")
    if plane.host and dig(manager, "extraCommandArgs", _FLAG) not in (True, "true"):
        missing.append(f"controllerManager.extraCommandArgs.{_FLAG} in its `values`")
    missing += [
        f"a limit on how long {Ref.of(each.data)} tolerates every taint"
        for each in asking
        for toleration in maps_at(each.data, "spec", "placement", "clusterTolerations")
        if not toleration.keys() & {"key", "tolerationSeconds"}
        if toleration.get("effect") != "NoSchedule"
    ]
    if not any(each.policy for each in stack.objects.values()):
        missing.append("a policy document, since a `placement` tolerates every taint")
    # Neither can be seen in a stack's files, nor set through them.
    missing.append(
        "a NoExecute taint on the failed member, by hand or from a ClusterTaintPolicy, which needs "
        "--allow-no-execute-taint-policy on Karmada's webhook"
    )
    place = asking[0].at("spec", "failover") if asking else stack.at("controlPlane", "values")
    message = f"Karmada's failover evicts nothing without: {'; '.join(missing)}."
    yield warning("failover-incomplete", "failover", place, message, "Or use `evacuate: true`.")
