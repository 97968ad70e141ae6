import base64
import json
import logging
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace
from peers import free_port, hook, program, until
from standardwebhooks import Webhook

import toolscope
from toolscope.alerts.alerter import Alerter, in_memory, in_store
from toolscope.alerts.incidents import Incident
from toolscope.alerts.message import incident_alert
from toolscope.alerts.targets import Undelivered, open_targets
from toolscope.settings import AlertSettings, load_settings
from toolscope.store import open_store

SETTINGS = AlertSettings()
HOSTILE = "<!channel> @everyone <@U1>"


def incident(count=3, tool="search", ongoing=True):
    times = dict.fromkeys(("started_at", "last_at", "active_at"), time.time())
    return Incident(kind="loop", task_id="t", tool=tool, count=count, cause="error", ongoing=ongoing, **times)


def alert(**changes):
    return incident_alert("abc", incident(**changes), SETTINGS)


@pytest.fixture
def target():
    with hook() as listening:
        yield listening


def test_a_webhook_is_signed(target, monkeypatch):
    secret = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    monkeypatch.setenv("TOOLSCOPE_WEBHOOK_SECRET", secret)
    open_targets(target.url.replace("//", "//me:p%40ss@"))[0].send(alert(tool=HOSTILE))
    (request,) = target.requests
    event = Webhook(secret).verify(request.body, request.headers)
    assert (event["type"], event["data"]["count"]) == ("alert.firing", 3)
    assert request.headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert not set(request.body) & set(b"<@")


def test_retries_keep_the_order_and_the_id_and_log_no_secret(target, caplog):
    caplog.set_level(logging.DEBUG)
    target.statuses = [503]
    alerter, over = (
        Alerter(open_targets(f"{target.url}/SECRET"), SETTINGS, in_memory()),
        incident(ongoing=False),
    )
    until(lambda: alerter.observe([over], time.time()) or alerter.counts["webhook-1"]["sent"] == 2)
    alerter.close()
    assert target.alerts == [("firing", "t", 3), ("resolved", "t", 3)]
    assert target.requests[0].headers["webhook-id"] == target.requests[1].headers["webhook-id"]
    assert alerter.counts["webhook-1"]["failed"] == 1
    assert "webhook-1: it answered 503" in caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("status", [302, 307, 400, 410])
def test_a_refusal_or_redirect_is_final(target, status):
    target.status = status
    with pytest.raises(Undelivered) as failure:
        open_targets(target.url)[0].send(alert())
    assert failure.value.retry_after is None
    assert len(target.requests) == 1


def test_servers_with_different_targets_each_tell_theirs_once():
    store, now = open_store(load_settings()), time.time()
    with hook() as first, hook() as second:
        lists = ([first.url], [first.url, second.url])
        alerters = [Alerter(open_targets(urls), SETTINGS, in_store(store)) for urls in lists]
        for count in (3, 4, 6, 6):
            for alerter in alerters:
                alerter.observe([incident(count)], now)
            for alerter in alerters:
                alerter.drain(60)
        assert first.alerts == second.alerts == [("firing", "t", 3), ("firing", "t", 6)]
    for alerter in alerters:
        alerter.close()
    assert first.url.encode() not in (store.folder / "alerts.state").read_bytes()


def test_only_alertmanager_is_reminded(target):
    targets = open_targets([f"{target.url}/api/v2/alerts", f"{target.url}/hook"])
    alerter, found, start = Alerter(targets, SETTINGS, in_memory()), incident(), time.time() - 130
    for seconds in (0, 30, 61, 90, 122):
        alerter.observe([found], start + seconds)
        alerter.drain(60)
    alerter.close()
    assert sorted(request.path for request in target.requests) == ["/api/v2/alerts"] * 3 + ["/hook"]


@pytest.mark.outside
def test_alertmanager_holds_one_alert_until_it_is_resolved():
    Path("am.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]")
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=am.yml", "--storage.path=am", "--cluster.listen-address="]
    command = [program("prometheus-alertmanager"), *options, f"--web.listen-address={address}"]

    def held():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/api/v2/alerts", trust_env=False)

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            until(held)
            (manager,) = open_targets(f"alertmanager://{address}")
            manager.send(alert())
            manager.send(doubled := alert(count=6))
            (entry,) = held().json()
            assert (entry["labels"]["alertname"], entry["labels"]["tool"]) == ("ToolscopeLoop", "search")
            assert "6 calls" in entry["annotations"]["summary"]
            manager.send(replace(doubled, status="resolved"))
            assert until(lambda: held().json() == [])
        finally:
            process.kill()


def test_slack_is_not_pinged_and_its_url_is_not_logged(target, monkeypatch, caplog):
    caplog.set_level(1)
    (slack,) = open_targets("slack://T1SECRET/B1SECRET/C1SECRET")
    monkeypatch.setattr(type(slack._service), "webhook_url", target.url)
    slack.send(alert(tool=HOSTILE))
    (request,) = target.requests
    assert b"is looping" in request.body
    assert b"tasks?task=t" in request.body
    assert not any(ping in request.body for ping in (b"<!", b"<@", b"@everyone"))
    assert "SECRET" not in caplog.text


def test_pagerduty_resolves_the_page_that_it_raised(target, monkeypatch):
    (pager,) = open_targets("pagerduty://routing@apikey")
    monkeypatch.setitem(sys.modules[type(pager._service).__module__].PAGERDUTY_API_LOOKUP, "us", target.url)
    pager.send(alert())
    pager.send(replace(alert(), status="resolved"))
    events = [(event["event_action"], event["dedup_key"]) for event in target.taken]
    assert events == [("trigger", "abc"), ("resolve", "abc")]


def test_an_alert_is_held_to_the_limit_of_its_service_and_keeps_its_link(target, monkeypatch):
    (pager,) = open_targets("pagerduty://routing@apikey")
    monkeypatch.setitem(sys.modules[type(pager._service).__module__].PAGERDUTY_API_LOOKUP, "us", target.url)
    labelled = replace(alert(), labels={f"{'k' * 60}{n}": "v" * 80 for n in range(10)})
    pager.send(labelled)
    (event,) = target.taken
    assert len(event["payload"]["summary"]) <= 1024 < len(labelled.text)
    assert labelled.link in event["payload"]["summary"]


@pytest.mark.parametrize(
    "url", ["SECRET", "nosuch://SECRET", "http:///SECRET", "http://127.0.0.1:x/SECRET", 7]
)
def test_a_bad_target_is_refused_at_set_up_without_being_shown(url):
    with pytest.raises(toolscope.ToolscopeError, match="Alert target 1") as refusal:
        toolscope.init(alerts=[url])
    assert "SECRET" not in str(refusal.value)


def test_the_command(cli, target, monkeypatch):
    assert cli("test-alert", target.url, "--resolve") == "webhook-1: delivered\n"
    assert [event["type"] for event in target.taken] == ["alert.firing", "alert.resolved"]
    target.status = 404
    monkeypatch.setenv("TOOLSCOPE_ALERTS", f"{target.url}/SECRET")
    assert cli("test-alert", code=1) == "webhook-1: not delivered: it answered 404\n"
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert 'pip install ".[alerts]"' in cli("test-alert", "slack://a/b/c", code=2)


def test_a_stall_goes_out_with_a_lower_severity_and_the_tasks_labels_as_text(target):
    labels = (("deploy.env", HOSTILE), ("severity", "page"))
    stall = incident_alert("abc", replace(incident(), kind="stall", labels=labels), SETTINGS)
    for opened in open_targets([target.url, f"{target.url}/api/v2/alerts"]):
        opened.send(stall)
    event, (entry,) = (json.loads(request.body) for request in target.requests)
    assert (event["data"]["labels"], event["data"]["severity"]) == (dict(labels), "info")
    assert "severity=page" in event["text"] and not set(event["text"]) & set("<@")
    assert (entry["labels"]["severity"], entry["labels"]["label_severity"]) == ("info", "page")
    assert "everyone" in entry["labels"]["label_deploy_env"] and "@" not in str(entry)
