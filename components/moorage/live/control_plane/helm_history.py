"""Helm's records of our releases, after a killed run or a lost state."""

from moorage.base.problems import Json
from moorage.kube import helm, karmada_api
from moorage.kube.objects import Ref, dig, labels
from moorage.live.client import Client
from moorage.plan.control_plane import certificates as certs


def clear_the_way(client: Client, release: str, tracked: bool) -> None:
    """Helm installs over the objects of a release that it has forgotten, and keeps them running.

    It refuses to install while it knows the name, and to upgrade while a revision is pending.
    """
    for record in _records(client, release):
        if not tracked or labels(record).get("status", "").startswith("pending"):
            client.remove(record)


def keys_in_release(host: Client) -> certs.Keys:
    """The CA of a release that moorage installed, and the key that signs its tokens."""
    for record in sorted(_records(host, karmada_api.RELEASE), key=helm.revision_of, reverse=True):
        release = helm.unpack(host.read(Ref.of(record)) or record)
        own = dig(release, "config", "certs", "custom")
        if own and dig(release, "config", "apiServer", "podAnnotations", "moorage/certificates"):
            return {
                certs.CA: certs.KeyPair(own["caCrt"], own["caKey"]),
                certs.SERVER: certs.KeyPair(own["crt"], own["key"]),
            }
    return {}


def _records(client: Client, release: str) -> list[Json]:
    selector = f"owner=helm,name={release}"
    return client.list("v1", "Secret", karmada_api.SYSTEM_NAMESPACE, selector, metadata_only=True)
