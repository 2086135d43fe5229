"""Throwaway certificates for the sandbox's own servers."""

import datetime
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


@dataclass(frozen=True)
class Pair:
    """A certificate and its key, as PEM."""

    certificate: str
    key: str


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def issue(name: str, ca: Pair | None = None, group: str = "", hosts: Sequence[str] = ()) -> Pair:
    """A certificate for a user or a server, signed by `ca`. Without `ca`: a new authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    parts = {NameOID.COMMON_NAME: name, NameOID.ORGANIZATION_NAME: group}
    subject = x509.Name(x509.NameAttribute(oid, value) for oid, value in parts.items() if value)
    issuer = x509.load_pem_x509_certificate(ca.certificate.encode()).subject if ca else subject
    signer = serialization.load_pem_private_key(ca.key.encode(), None) if ca else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    now = datetime.datetime.now(datetime.UTC)
    signs_others = ca is None
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.BasicConstraints(signs_others, None), critical=True)
        # From Python 3.13, `ssl` rejects a chain that lacks these three extensions.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
        .add_extension(
            x509.KeyUsage(
                digital_signature=True,
                content_commitment=False,
                key_encipherment=False,
                data_encipherment=False,
                key_agreement=False,
                key_cert_sign=signs_others,
                crl_sign=False,
                encipher_only=False,
                decipher_only=False,
            ),
            critical=True,
        )
    )
    if hosts:
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        builder = builder.add_extension(names, critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return Pair(builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), private.decode())
