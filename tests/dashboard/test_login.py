"""Beyond loopback the dashboard needs a login. The identity provider here is scripted, on loopback."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from made_up import run
from peers import free_port, is_listening, until

from toolscope.settings import load_settings
from toolscope.store import open_store


def write_secrets(**auth):
    Path(".streamlit").mkdir(exist_ok=True)
    lines = (f'{key} = "{value}"' for key, value in auth.items())
    Path(".streamlit/secrets.toml").write_text("\n".join(["[auth]", *lines]))


def test_beyond_loopback_it_refuses_to_start_without_a_whole_login(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "--proxy-login" in cli("dashboard", "--host", "0.0.0.0", "--port", free_port(), code=2)
    write_secrets(client_id="a", client_secret="b", cookie_secret="c")
    refusal = cli("dashboard", "--host", "0.0.0.0", "--port", free_port(), code=2)
    assert "lacks redirect_uri, server_metadata_url" in refusal


@pytest.fixture
def provider():
    from joserfc import jwt
    from joserfc.jwk import RSAKey

    key, asked = RSAKey.generate_key(2048, {"kid": "1"}), {}
    provider = SimpleNamespace(claims={}, key=key)

    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            if address.path == "/authorize":
                asked.update(parse_qsl(address.query))
                back = urlencode({"code": "1", "state": asked["state"]})
                return self.reply({}, 302, f"{asked['redirect_uri']}?{back}")
            endpoints = {"authorization_endpoint": f"{url}/authorize", "token_endpoint": url, "jwks_uri": url}
            self.reply({"issuer": url, **endpoints, "keys": [key.as_dict(private=False)]})

        def do_POST(self):
            now = int(time.time())
            claims = {
                "iss": url,
                "sub": "1",
                "aud": "app",
                "iat": now,
                "exp": now + 600,
                "nonce": asked["nonce"],
            }
            token = jwt.encode({"alg": "RS256", "kid": "1"}, claims | provider.claims, provider.key)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply({"access_token": "1", "token_type": "Bearer", "id_token": token})

        def reply(self, body, status=200, location=""):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        url = provider.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield provider
        server.shutdown()


@pytest.mark.outside
def test_a_visitor_sees_nothing_until_they_have_logged_in(browser, provider):
    from joserfc.jwk import RSAKey
    from playwright.sync_api import expect

    open_store(load_settings()).append(list(run("private-task", [])))
    url = f"http://127.0.0.1:{(port := free_port())}"
    secrets = {"cookie_secret": "x" * 32, "client_id": "app", "client_secret": "y"}
    write_secrets(redirect_uri=f"{url}/oauth2callback", server_metadata_url=provider.url, **secrets)
    # What `dashboard --host` does beyond loopback, but on loopback.
    start = (
        "from toolscope.dashboard import launch, login; login.require(login.find_secrets()); "
        f"launch.serve('127.0.0.1', {port}, any_host_name=True)"
    )
    with subprocess.Popen([sys.executable, "-c", start]) as process, browser.new_page() as page:
        try:
            until(lambda: is_listening(port))
            received = []
            page.on(
                "websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame))
            )

            def log_in():
                page.goto(f"{url}/tasks?task=private-task")
                page.get_by_role("button", name="Log in").click()
                page.wait_for_url(
                    f"{url}/"
                )  # where Streamlit sends a visitor whom the provider has sent back

            key, forged = provider.key, RSAKey.generate_key(2048, {"kid": "1"})
            for provider.key, provider.claims in (
                (forged, {}),
                (key, {"nonce": "another"}),
                (key, {"exp": 1}),
            ):
                log_in()
                expect(page.get_by_role("button", name="Log in")).to_be_visible()
            assert received and not any(b"<table" in frame or b"1,500" in frame for frame in received)

            provider.claims = {}
            log_in()
            expect(page.get_by_role("link", name="private-task").first).to_be_visible()
            assert any(b"1,500" in frame for frame in received)
        finally:
            process.kill()
