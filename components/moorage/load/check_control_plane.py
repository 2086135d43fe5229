"""What can be said about the control plane and its members from the files alone."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from moorage.base.document import Document, KeyPath, read_document
from moorage.base.problems import Problem, Refused, suggest, warning
from moorage.kube import names
from moorage.kube.objects import dig
from moorage.model.control_plane import chart, karmada_versions
from moorage.model.control_plane.plane_config import ControlPlaneConfig, Membership

_BLOCK = "moorage:controlPlane"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_API_PORT = 5443
_NODE_PORTS = range(30000, 32768)
_KARMADA_TAINTS = ("cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable")


def check(
    config: ControlPlaneConfig | None,
    clusters: Mapping[str, Membership],
    control_plane_doc: Document,
    clusters_doc: Document,
    base: Path,
) -> tuple[list[Problem], list[Problem]]:
    """Errors, and warnings."""
    members = {name: cluster for name, cluster in clusters.items() if cluster.join}
    errors: list[Problem] = []
    warnings: list[Problem] = []
    for name, cluster in clusters.items():
        errors += _membership(name, cluster, clusters_doc.child(name))
    for name in members:
        errors += _member_name(name, members, config, clusters_doc.child(name))
    if config is None:
        fix = f"Add {_BLOCK}, or remove `join`."
        for name in members:
            message = f"{name} joins, but the stack has no control plane."
            errors.append(
                Problem("no-control-plane", name, clusters_doc.at(name, "join"), message, fix)
            )
    elif config.kubeconfig:
        errors += _existing(config, control_plane_doc)
    else:
        errors += _installed(config, clusters, control_plane_doc, clusters_doc, base)
        if not errors:
            warnings += _doubts(config, members, control_plane_doc, base)
    return errors, warnings


def _membership(name: str, cluster: Membership, doc: Document) -> Iterator[Problem]:
    values: list[tuple[KeyPath, str | None]] = [
        (("provider",), cluster.provider),
        (("region",), cluster.region),
        *((("zones", index), zone) for index, zone in enumerate(cluster.zones)),
        *((("labels", key), value) for key, value in cluster.labels.items()),
        *((("taints", index, "value"), taint.value) for index, taint in enumerate(cluster.taints)),
    ]
    for path, value in values:
        if value and not names.is_label_value(value):
            yield Problem(
                "invalid-value",
                name,
                doc.at(*path),
                f'Karmada rejects "{value}" as a value.',
                names.LABEL_RULE,
            )
    keys: list[tuple[KeyPath, str]] = [
        *((("labels", key), key) for key in cluster.labels),
        *((("taints", index, "key"), taint.key) for index, taint in enumerate(cluster.taints)),
    ]
    for path, key in keys:
        if not names.is_label_key(key):
            yield Problem(
                "invalid-value",
                name,
                doc.at(*path),
                f'Karmada rejects "{key}" as a key.',
                names.LABEL_RULE,
            )
    seen = set()
    for index, taint in enumerate(cluster.taints):
        place = doc.at("taints", index)
        if taint.key in _KARMADA_TAINTS:
            yield Problem(
                "invalid-value",
                name,
                place,
                f"Karmada sets and clears {taint.key}.",
                "Use a key of your own.",
            )
        if (taint.key, taint.effect) in seen:
            yield Problem(
                "duplicate-key",
                name,
                place,
                f"{name} has {taint.key}:{taint.effect} twice.",
                "Keep one.",
            )
        seen.add((taint.key, taint.effect))
    if cluster.api_endpoint is not None:
        if cluster.join == "pull":
            message = f"The control plane never calls {name}, a Pull member."
            yield Problem(
                "idle-setting", name, doc.at("apiEndpoint"), message, "Remove `apiEndpoint`."
            )
        elif not _is_address(cluster.api_endpoint):
            message = f"The apiEndpoint of {name} is not an address."
            yield Problem(
                "invalid-value", name, doc.at("apiEndpoint"), message, "Write https://NAME:PORT."
            )


def _member_name(
    name: str, members: Mapping[str, Membership], config: ControlPlaneConfig | None, doc: Document
) -> Iterator[Problem]:
    limit, reason = 48, "Karmada takes"
    if config and not config.kubeconfig:
        if members[name].join == "pull":
            limit, reason = 43, "An agent's certificate has room for"
        elif "descheduler" in config.components:
            limit, reason = 35, "An estimator's Service has room for"
    if not re.fullmatch(_DNS_LABEL, name) or len(name) > limit:
        usable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:limit].strip("-") or "member"
        message = (
            f'"{name}" cannot name a member. {reason} up to {limit} lower-case letters, '
            "digits and dashes."
        )
        yield Problem(
            "invalid-name",
            name,
            doc.at(),
            message,
            f'Call it "{usable}"; the cluster keeps its own name.',
        )
    elif name == "impersonator":
        message = 'A member named "impersonator" would share a ServiceAccount with the proxy.'
        yield Problem("invalid-name", name, doc.at(), message, "Choose another name.")
    elif (other := name.removesuffix("-impersonator")) != name and other in members:
        message = f"{name} and {other} would share a Secret in the control plane."
        yield Problem("invalid-name", name, doc.at(), message, "Rename one of them.")


def _existing(config: ControlPlaneConfig, doc: Document) -> Iterator[Problem]:
    for name in sorted(config.model_fields_set - {"kubeconfig", "timeout_seconds"}):
        key = ControlPlaneConfig.model_fields[name].alias or name
        message = (
            f"`{key}` is for a Karmada that moorage installs; `kubeconfig` names one that exists."
        )
        yield Problem("conflicting-settings", _BLOCK, doc.at(key), message, "Keep one of the two.")


def _installed(
    config: ControlPlaneConfig,
    clusters: Mapping[str, Membership],
    doc: Document,
    clusters_doc: Document,
    base: Path,
) -> Iterator[Problem]:
    for key in ("host", "version", "endpoint"):
        if not getattr(config, key):
            fix = "Add it, or name a Karmada that exists with `kubeconfig`."
            yield Problem("missing-key", _BLOCK, doc.at(key), f'{_BLOCK} lacks "{key}".', fix)
    if config.host and config.host not in clusters:
        message = f'The host "{config.host}" is not in moorage:clusters.'
        yield Problem(
            "unknown-cluster",
            config.host,
            doc.at("host"),
            message,
            suggest(config.host, clusters) or "Add it there.",
        )
    elif config.host and clusters[config.host].join == "pull":
        message = f"{config.host} hosts the control plane, so it cannot run an agent too."
        yield Problem(
            "conflicting-settings",
            config.host,
            clusters_doc.at(config.host, "join"),
            message,
            "Use `join: push`.",
        )
    yield from _version(config, doc)
    yield from _etcd(config, doc)
    yield from _addresses(config, doc)
    yield from _service(config, doc)
    yield from _sources(config, doc, base)
    yield from _values(config.values, (), doc.child("values"))
    if not re.fullmatch(r"[1-9]\d*(\.\d+)?[MGT]i?", config.storage.size):
        message = f'"{config.storage.size}" is not a size for a volume.'
        yield Problem(
            "invalid-value", _BLOCK, doc.at("storage", "size"), message, "Write it like 8Gi."
        )
    lifetimes = config.certificates
    if (lifetimes.renew_before_days or 0) >= lifetimes.validity_days:
        message = "Every run would renew the certificates and restart Karmada."
        fix = f"Keep renewBeforeDays under validityDays, which is {lifetimes.validity_days}."
        yield Problem(
            "conflicting-settings", _BLOCK, doc.at("certificates", "renewBeforeDays"), message, fix
        )


def _version(config: ControlPlaneConfig, doc: Document) -> Iterator[Problem]:
    version = config.version
    if reason := karmada_versions.why_too_old(f"v{version.removeprefix('v')}"):
        fix = f"Use {karmada_versions.FLOOR}.0 or later."
        yield Problem(
            "karmada-version",
            _BLOCK,
            doc.at("version"),
            f"Karmada {version} is too old: {reason}.",
            fix,
        )
    elif version and not karmada_versions.minor_of(version):
        spelled = f"v{version}" if karmada_versions.minor_of(f"v{version}") else "v1.18.1"
        message = f'"{version}" does not name a release of Karmada.'
        yield Problem(
            "karmada-version", _BLOCK, doc.at("version"), message, f"Write it like {spelled}."
        )


def _etcd(config: ControlPlaneConfig, doc: Document) -> Iterator[Problem]:
    """What keeps the chart's own etcd from running."""
    if dig(config.values, "etcd", "mode") == "external":
        return
    count = dig(config.values, "etcd", "internal", "replicaCount")
    if count not in (None, 1, "1"):
        message = "The chart's etcd starts only with one replica: each would wait for the others."
        fix = "Remove it. For more, run etcd yourself and set values.etcd.mode to external."
        place = doc.at("values", "etcd", "internal", "replicaCount")
        yield Problem("reserved-chart-value", _BLOCK, place, message, fix)
    own_image = dig(config.values, "etcd", "internal", "image", "tag")
    mended = karmada_versions.BROKEN_ETCD_PROBE.get(config.version)
    if mended and not own_image and not chart.is_local(config.chart):
        message = (
            f"The chart of Karmada {config.version} probes etcd with a shell that its image "
            "lacks, so etcd restarts every few minutes."
        )
        fix = f"Use {mended} or later."
        yield Problem("karmada-version", _BLOCK, doc.at("version"), message, fix)


def _addresses(config: ControlPlaneConfig, doc: Document) -> Iterator[Problem]:
    if config.endpoint and not _is_address(config.endpoint):
        fix = "Write https://NAME:PORT, with no user and no path."
        yield Problem(
            "invalid-value", _BLOCK, doc.at("endpoint"), "The endpoint is not an address.", fix
        )
    for index, name in enumerate(config.extra_names):
        if not (_is_host(name) or (name.startswith("*.") and _is_dns_name(name[2:]))):
            message = f'A certificate cannot name "{name}".'
            fix = "List each DNS name or IP address, with no port; only `*.NAME` is a wildcard."
            yield Problem("invalid-value", _BLOCK, doc.at("extraNames", index), message, fix)
    domain = config.values.get("clusterDomain", "cluster.local")
    if not (isinstance(domain, str) and _is_dns_name(domain)):
        fix = "Write it like cluster.local."
        yield Problem(
            "invalid-value",
            _BLOCK,
            doc.at("values", "clusterDomain"),
            "This is not a DNS name.",
            fix,
        )


def _service(config: ControlPlaneConfig, doc: Document) -> Iterator[Problem]:
    service = config.service
    for key, given, kind in (
        ("nodePort", service.node_port, "NodePort"),
        ("internal", service.internal, "LoadBalancer"),
    ):
        if given and service.type != kind:
            message = f"`{key}` does nothing for a {service.type} Service."
            yield Problem(
                "idle-setting",
                _BLOCK,
                doc.at("service", key),
                message,
                f"Set `type: {kind}`, or remove it.",
            )
    follows_endpoint = service.type == "NodePort" and not service.node_port
    if (
        follows_endpoint
        and _is_address(config.endpoint)
        and config.endpoint_port not in _NODE_PORTS
    ):
        message = f"The endpoint's port {config.endpoint_port} is not a node port."
        yield Problem(
            "invalid-value",
            _BLOCK,
            doc.at("service"),
            message,
            "Set `nodePort`, from 30000 to 32767.",
        )


def _sources(config: ControlPlaneConfig, doc: Document, base: Path) -> Iterator[Problem]:
    if chart.is_local(config.chart):
        path = base / Path(config.chart).expanduser()
        if not ((path / "Chart.yaml").is_file() or (path.suffix == ".tgz" and path.is_file())):
            fix = "Give a repository's URL, an oci:// reference, or a chart's folder or .tgz."
            yield Problem(
                "unreadable-file",
                config.chart,
                doc.at("chart"),
                f"There is no chart at {config.chart}.",
                fix,
            )
    elif not re.fullmatch(r"(https?|oci)://[^/@\s]+(/\S*)?", config.chart):
        fix = "Write https://HOST/PATH or oci://HOST/PATH, with no user or password."
        yield Problem(
            "invalid-value", _BLOCK, doc.at("chart"), "This is not the address of a chart.", fix
        )
    registry = config.image_registry
    if registry is not None and not re.fullmatch(r"[\w.-]+(:\d+)?(/[\w.-]+)*", registry):
        fix = "Write it like example.azurecr.io/mirror, with no scheme."
        yield Problem(
            "invalid-value",
            _BLOCK,
            doc.at("imageRegistry"),
            "This is not the name of a registry.",
            fix,
        )


def _values(values: Mapping[str, Any], parent: tuple[str, ...], doc: Document) -> Iterator[Problem]:
    for key, value in values.items():
        path = (*parent, key)
        dotted, place = ".".join(path), doc.at(*path)
        if fix := chart.RESERVED_VALUES.get(dotted):
            yield Problem(
                "reserved-chart-value", _BLOCK, place, f"values.{dotted} cannot be set.", fix
            )
        elif value is None:
            yield Problem(
                "invalid-value",
                _BLOCK,
                place,
                f"values.{dotted} is null.",
                "Give it a value: releases of Pulumi's provider differ on null.",
            )
        elif isinstance(value, dict):
            yield from _values(value, path, doc)
        elif any(reserved.startswith(f"{dotted}.") for reserved in chart.RESERVED_VALUES):
            yield Problem(
                "invalid-value",
                _BLOCK,
                place,
                f"values.{dotted} is not valid.",
                "It should be a map.",
            )
        elif dotted == "controllerManager.controllers" and (off := _switched_off(str(value))):
            message = f"This switches off {', '.join(off)}, which joining and takeover need."
            yield Problem(
                "reserved-chart-value",
                _BLOCK,
                place,
                message,
                "Start the list with `*`, and leave them on.",
            )


def _switched_off(controllers: str) -> list[str]:
    listed = set(controllers.split(",")) if controllers else {"*"}
    return [
        name
        for name in chart.NEEDED_CONTROLLERS
        if f"-{name}" in listed or not listed & {"*", name}
    ]


def _doubts(
    config: ControlPlaneConfig, members: Mapping[str, Membership], doc: Document, base: Path
) -> Iterator[Problem]:
    pulling = ", ".join(name for name, member in members.items() if member.join == "pull")
    if pulling and "descheduler" in config.components:
        message = (
            f"The descheduler does nothing for Pull members ({pulling}): it needs an estimator "
            "that reaches into the member."
        )
        yield warning(
            "idle-setting", _BLOCK, doc.at("components"), message, "Join by push where you need it."
        )
    if pulling and config.service.type == "ClusterIP":
        message = f"Pull members ({pulling}) cannot reach a ClusterIP Service by themselves."
        yield warning(
            "endpoint-mismatch",
            _BLOCK,
            doc.at("service"),
            message,
            "Pass TLS through from the endpoint to it.",
        )
    port = {"NodePort": config.service.node_port, "LoadBalancer": _API_PORT}.get(
        config.service.type
    )
    if port and port != config.endpoint_port:
        message = f"The endpoint has port {config.endpoint_port}, but the Service has {port}."
        yield warning(
            "endpoint-mismatch",
            _BLOCK,
            doc.at("endpoint"),
            message,
            f"Use {port}, unless a proxy stands between.",
        )
    if (
        karmada_versions.minor_of(config.version) or karmada_versions.FLOOR
    ) > karmada_versions.NEWEST_TESTED:
        message = f"moorage was tested with Karmada up to {karmada_versions.NEWEST_TESTED}."
        yield warning(
            "karmada-version",
            _BLOCK,
            doc.at("version"),
            message,
            "Try this release on another stack first.",
        )
    for key in config.values:
        if key not in chart.SECTIONS:
            message = f'The chart is not known to read "{key}".'
            yield warning(
                "unknown-key", _BLOCK, doc.at("values", key), message, suggest(key, chart.SECTIONS)
            )
    packaged = _chart_version(config, base)
    if packaged and packaged != config.version:
        message = f"The chart is {packaged} and brings its CRDs, but `version` is {config.version}."
        yield warning(
            "karmada-version", _BLOCK, doc.at("chart"), message, "Use the chart of that release."
        )


def _chart_version(config: ControlPlaneConfig, base: Path) -> str | None:
    """None unless the chart is a folder with a release's number: a checkout says 0.0.0."""
    if not chart.is_local(config.chart):
        return None
    try:
        data = read_document(base / Path(config.chart).expanduser() / "Chart.yaml", "").data
    except Refused:
        return None
    version = str(data.get("version", "")) if isinstance(data, dict) else ""
    return version if karmada_versions.minor_of(version) else None


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            url.removesuffix("/") == f"https://{parts.netloc}"
            and "@" not in parts.netloc
            and parts.port != 0
            and _is_host(parts.hostname or "")
        )
    except ValueError:
        return False


def _is_host(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return _is_dns_name(name)
    return True


def _is_dns_name(name: str) -> bool:
    return bool(re.fullmatch(_DNS_NAME, name.lower())) and not name.rpartition(".")[2].isdigit()
