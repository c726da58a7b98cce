"""Temporal's own TLS settings, against a gateway on loopback that demands a client certificate."""

import asyncio
import contextlib
import shutil
import ssl
import subprocess
import threading

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(shutil.which("openssl") is None, reason="openssl is missing")]


def certify(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def gateway(temporal, tmp_path):
    certify(tmp_path, "ca")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    for name in ("server", "client"):
        certify(tmp_path, name, *signed, "-addext", "subjectAltName=DNS:temporal.test")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def connect(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection(*temporal.split(":"))
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    loop.call_soon_threadsafe(server.close)


def test_a_goal_runs_over_mutual_tls_and_the_agent_cannot_read_the_key(fleet, gateway, tmp_path):
    host = fleet.host
    fleet.repo()
    host.env["GOALD_TEMPORAL"] = gateway
    key = shutil.copy(tmp_path / "client.key", host.shared)
    tls = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(tmp_path / "ca.pem"), "TEMPORAL_TLS_SERVER_NAME": "temporal.test"}
    mutual = tls | {"TEMPORAL_TLS_CLIENT_CERT_PATH": str(tmp_path / "client.pem"), "TEMPORAL_TLS_CLIENT_KEY_PATH": key}

    assert "Cannot reach Temporal" in host.ctl("worker", "--queue", fleet.queue, env=tls, expect=2).stderr
    fleet.start("one", **mutual)
    status = fleet.run('echo fixed | cat - "$SHARED/client.key" >value.txt; true', env=mutual)

    assert status["status"] == "done"
    assert status["sandbox"] != "goald" or (host.project / "value.txt").read_text() == "fixed\n"
