"""What looks like a credential is named, in any field, and nothing else is."""

import base64
import socket

import pytest

from moorage.kube.credentials import credential_fields
from sandbox.api import new
from tests.support.codes import caused
from tests.support.objects import changed, config_map, deployment

# Put together here, so that no scanner takes this file for a leak.
FILL = "Zq7x" * 22
PEM = f"-----BEGIN EC {'PRIVATE'} KEY-----\n{FILL}\n"


def in_variable(name, value):
    return credential_fields([changed(deployment("web"), env=[{"name": name, "value": value}])])


@pytest.mark.parametrize(
    "value",
    [
        f"ghp_{FILL[:36]}",
        f"glpat-{FILL[:20]}",
        f"AKIA{FILL[:16].upper()}",
        f"xoxb-1234-5678-{FILL[:24]}",
        f"sk_live_{FILL[:24]}",
        f"{FILL[:86]}==",
        f"abc8Q~{FILL[:34]}",
        f"https://shop.blob.core.windows.net/a?sv=2024-11-04&sig={FILL[:43]}%3D",
        "AccountName=shop;AccountKey=q1w2e3==",
        "HostName=hub;SharedAccessKeyName=own;SharedAccessKey=q1w2e3=",
        "cache:6380,password=q1w2e3,ssl=True",
        "Server=db;Uid=shop;Pwd=q1w2e3",
        "jdbc:postgresql://db/shop?user=shop&password=q1w2e3",
        "amqp://shop:q1w2e3@queue",
        '{"auth": {"clientSecret": "q1w2e3"}}',
        "[mail]\nsmtp_password = q1w2e3\n",
        PEM,
        base64.b64encode(PEM.encode()).decode(),
    ],
    ids=lambda value: value[:4],
)
def test_a_credential_is_known_by_its_form_with_no_network(value, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    assert in_variable("SETTING", value)
    widget = new("example.org/v1", "Widget", "one", "shop", spec={"parts": [{"text": value}]})
    assert credential_fields([widget]) == ["spec.parts[0].text"]


@pytest.mark.parametrize(
    "name", ["SMTP_PASSWORD", "PGPASSWORD", "apiToken", "COSMOS_PRIMARY_KEY", "DB_PASS"]
)
def test_a_credential_is_known_by_its_name(name):
    assert in_variable(name, "q1w2e3")
    assert credential_fields([config_map("one", **{name: "q1w2e3"})]) == [f"data.{name}"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD_FILE", "/run/db"),
        ("DB_PASSWORD", "$(FROM_SECRET)"),
        ("ALLOW_EMPTY_PASSWORD", "yes"),
        ("SECRET_NAME", "db"),
        ("MAX_TOKENS", "4096"),
        ("DATABASE", "postgres://shop:${PASSWORD}@db/shop"),
        ("IMAGE", f"web@sha256:{'1a' * 32}"),
        ("AZURE_CLIENT_ID", "3f2b8c1e-77aa-4d10-9c55-0e1d2a3b4c5d"),
        ("CA", f"-----BEGIN CERTIFICATE-----\n{FILL[:64]}\n"),
    ],
)
def test_what_only_points_to_a_credential_is_none(name, value):
    assert not in_variable(name, value)


def test_a_reference_to_a_secret_is_none():
    spec = {"secretName": "db", "auth": {"secretKey": "password", "existingSecret": "db-1"}}
    assert not credential_fields([new("example.org/v1", "Widget", "one", "shop", spec=spec)])


def test_discover_and_check_name_object_and_field_and_never_the_value(folder):
    web = changed(deployment("web"), args=["--token", "q1w2e3"])
    board = new("example.org/v1", "Board", "one", "shop", spec={"admin": {"password": "q1w2e3"}})
    found = folder.discover(
        west=[web, board, config_map("mail", URL="smtp://mail")],
        east=[config_map("mail", URL="smtp://shop:q1w2e3@mail")],
    )
    for printed in (found, folder.moorage("check")):
        lines = caused("password-in-manifest", printed.stderr).splitlines()
        for name, field in (("web", "args[1]"), ("one", "admin.password"), ("mail", "data.URL")):
            assert any(f"/shop/{name} " in line and field in line for line in lines)
        assert "q1w2e3" not in printed.output
