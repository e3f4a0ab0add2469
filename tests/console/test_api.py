"""The admin port over HTTP: who may see what, and the API's answers."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from pydantic import ValidationError

from spanmill.console.admin import serve_admin
from spanmill.console.control import serving
from spanmill.console.web.access import Access
from spanmill.console.web.routes import ROUTES
from spanmill.pipeline.config.admin import AdminSettings
from support.agent_runs import model, tool
from support.genai import chat
from support.recent_runs import ago
from support.sample_runs import CLEAN, FAILED, RECOVERED, id_of, refund, sample_runs
from support.sidecar import ANY_PORTS, SPANMILL, InProcess, default_config, spanmill

CONTENT, TOTALS = "content-token-0123456789", "totals-token-0123456789"
TOKENS = {"SPANMILL_ADMIN_TOKEN": CONTENT, "SPANMILL_ADMIN_TOTALS_TOKEN": TOTALS, "SPANMILL_ADMIN_HOSTS": "Mill.test"}
RUN = f"/api/runs/{id_of(FAILED)}"
SLO = "slos: {quality: [{name: agent_tool_call_error_rate, target: '<= 5%', window: 1h}]}\n"


class Port(contextlib.ExitStack):
    """A sidecar in this process, with its admin port."""

    def __init__(self, folder, config="default", **env):
        super().__init__()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (ANY_PORTS | env).items():
                patch.setenv(name, value)
            self.sidecar = self.enter_context(InProcess(folder, config))
            self.sidecar.is_daemon = True
            self.server = serve_admin(self.sidecar, self.sidecar.config.service.admin.endpoint)
        self.callback(self.server.stop)

    def store(self, spans):
        self.sidecar.send(*spans)
        self.sidecar.flush()
        return self

    def ask(self, path, token=CONTENT, body=None, **headers):
        return ask(self.server.endpoint, path, token, body, **headers)

    def json(self, path, token=CONTENT):
        status, _, text = self.ask(path, token)
        assert status == 200, text
        return json.loads(text)


def ask(endpoint, path, token=None, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with contextlib.closing(http.client.HTTPConnection(endpoint)) as connection:
        connection.request(
            "POST" if body else "GET", path, body, headers | ({"Authorization": f"Bearer {token}"} if token else {})
        )
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def addresses():
    """Each GET route, about the failed run and one of its model calls."""
    query = {"compare": f"?a={id_of(CLEAN)}&b={id_of(FAILED)}", "session": "?session=chat/bo"}
    for method, path, _, needed in ROUTES:
        if method == "GET":
            yield path.format(run=id_of(FAILED), span=f"{3:016x}") + query.get(path.rpartition("/")[2], ""), needed


class TestBehindTokens:
    @pytest.fixture(scope="class")
    @staticmethod
    def port(tmp_path_factory):
        with Port(tmp_path_factory.mktemp("api"), default_config() + SLO, **TOKENS) as port:
            yield port.store(sample_runs())

    def test_only_the_health_checks_need_no_token(self, port):
        for path in ("/healthz", "/readyz"):
            assert port.ask(path, None, Host="pod.cluster.test")[0] == 200
        for path in ("/metrics", "/nothing", f"/api/runs?token={CONTENT}", *dict(addresses())):
            assert [port.ask(path, token)[0] for token in (None, "wrong")] == [401, 401], path
        assert port.ask("/metrics", TOTALS)[0] == 200

    def test_the_totals_token_sees_no_content(self, port):
        secrets = (
            "chair arrived",
            "could not refund",
            "gateway timed out",
            "gave up",
            "pay_7Hq2",
            "gen_ai.",
            "You handle",
        )
        seen_with_content = ""
        for path, needed in addresses():
            status, _, text = port.ask(path, TOTALS)
            assert status == (200 if needed == Access.totals else 403), path
            assert not [secret for secret in secrets if secret in text], path
            status, _, text = port.ask(path)
            assert status == 200, path
            seen_with_content += text
        assert all(secret in seen_with_content for secret in secrets)
        assert port.json(RUN, TOTALS)["input_tokens"] == 4000

    @pytest.mark.parametrize("path", ["/", "/totals", "/session", "/api/runs", "/api/totals"])
    def test_the_totals_token_cannot_search(self, port, path):
        assert port.ask(f"{path}?q=chair&session=chat/bo", TOTALS)[0] == 403

    @pytest.mark.parametrize(
        ("headers", "status"),
        [
            ({"Host": "localhost:1"}, 200),
            ({"Host": "[::1]:1"}, 200),
            ({"Host": "mill.test", "Origin": "https://mill.test"}, 200),
            ({"Host": "other.test"}, 403),
            ({"Host": "localhost.other.test"}, 403),
            ({"Host": "[broken"}, 403),
            ({"Origin": "http://other.test"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ],
    )
    def test_host_and_origin_are_checked(self, port, headers, status):
        assert port.ask("/api/status", **headers)[0] == status

    def test_a_browser_trades_the_token_for_a_cookie(self, port):
        def sign_in(token, onward):
            form = {"Content_Type": "application/x-www-form-urlencoded"}
            return port.ask(f"/sign-in?{urlencode({'next': onward})}", None, urlencode({"token": token}), **form)

        assert sign_in("wrong", "/")[0] == 403
        for elsewhere in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
            assert sign_in(TOTALS, elsewhere)[1]["Location"] == "/"
        _, headers, _ = sign_in(TOTALS, "/overview")
        assert headers["Location"] == "/overview"
        assert "HttpOnly" in headers["Set-Cookie"] and TOTALS not in headers["Set-Cookie"]
        cookie = headers["Set-Cookie"].partition(";")[0]
        assert [port.ask(path, None, Cookie=cookie)[0] for path in (RUN, f"{RUN}/conversation")] == [200, 403]
        assert port.ask(RUN, None, Cookie=cookie.replace("=", "=9", 1))[0] == 401

    def test_each_read_of_content_is_audited(self, port):
        def audited(path, token=CONTENT):
            before = port.sidecar.store.audit.path.read_text()
            port.ask(path, token)
            return [json.loads(line) for line in port.sidecar.store.audit.path.read_text()[len(before) :].splitlines()]

        port.ask(f"/runs/{id_of(FAILED)}")
        for path, via in ((f"/runs/{id_of(FAILED)}/conversation", "pages"), (RUN, "api"), ("/api/runs", "api")):
            (line,) = audited(path)
            assert (line["who"], line["via"]) == ("content token, from 127.0.0.1", via)
            assert id_of(FAILED) in line["trace_ids"]
        assert [line["action"] for line in audited("/api/totals?q=chair")] == ["search"]
        assert not audited(f"/runs/{id_of(FAILED)}", TOTALS) + audited("/", TOTALS)

    def test_runs_come_in_pages(self, port):
        first = port.json("/api/runs?agent=refunds&limit=2")
        rest = port.json(f"/api/runs?agent=refunds&limit=2&offset={first['next_offset']}")
        assert [run["trace_id"] for run in first["runs"] + rest["runs"]] == list(map(id_of, (FAILED, RECOVERED, CLEAN)))
        assert rest["next_offset"] is None

    @pytest.mark.parametrize(
        ("path", "status", "message"),
        [
            ("/api/runs?since=yesterday", 400, "is not a time"),
            ("/api/runs?limit=0", 400, "from 1 to 200"),
            ("/api/runs?min_cost=nan", 400, "US dollars"),
            ("/api/runs?agnet=refunds", 400, "agent"),
            ("/api/usage?by=1;SELECT", 400, "one of model"),
            ("/api/runs/xyz", 400, "not a trace id"),
            ("/api/runs/abcdef", 404, "No trace abcdef"),
            (f"{RUN}/spans/12", 404, "no such span"),
            ("/api/compare?a=1234", 400, "two trace ids"),
            ("/api/sql", 404, "Not Found"),
        ],
    )
    def test_a_mistake_is_explained(self, port, path, status, message):
        answer = port.ask(path)
        assert (answer[0], message in json.loads(answer[2])["error"]) == (status, True)

    def test_feedback_attaches_to_its_run(self, port):
        def post(body, kind="application/json"):
            return port.ask("/api/feedback", TOTALS, body, Content_Type=kind)[0]

        body = json.dumps({"trace_id": id_of(RECOVERED), "label": "negative", "comment": "Too slow."})
        assert [post(body, "text/plain"), post("{"), post("{}"), post(" " * 2**21), post(body)] == [
            415,
            400,
            400,
            413,
            202,
        ]
        port.sidecar.flush()
        for token, comment in ((CONTENT, "Too slow."), (TOTALS, None)):
            last = port.json(f"/api/runs/{id_of(RECOVERED)}/scores", token)["scores"][-1]
            assert (last["name"], last["value"], last["comment"]) == ("user_feedback", 0, comment)
            assert ("Too slow." in port.ask(f"/runs/{id_of(RECOVERED)}/scores", token)[2]) == bool(comment)

    def test_slos_are_shown(self, port):
        port.store([tool(1, "search", parent=0, trace=88, start=ago(60), error="down")])
        assert [state["status"] for state in port.json("/api/slos", TOTALS)["slos"]] == ["breached"]
        assert "/overview/slos" in port.ask("/overview")[2]
        assert "breached" in port.ask("/overview/slos")[2]

    def test_a_run_of_broken_spans_can_still_be_read(self, port):
        values = {"deep": "[" * 5000 + "]" * 5000, "lone": '["\\ud800"]', "nan": float("nan"), "bytes": b"\xff"}
        spans = [
            model(1, more={"gen_ai.input.messages": '[{"role": "user", "parts": [{"ty'}, parent=2, trace=66),
            tool(2, "", {"items": [[], {}, None, 10**30]}, values["deep"], more=values, parent=1, trace=66),
            model(3, more={"gen_ai.usage.input_tokens": -5}, parent=99, trace=66, start=50, end=10),
            tool(4, "timeless", parent=3, trace=66, error=""),
        ]
        spans[-1].start_time_unix_nano = 0
        port.store(spans)
        views = ["", "/calls", "/conversation", *(f"/spans/{id:016x}" for id in range(1, 5))]
        for path in ("/", "/overview?since=all", *(f"/runs/{id_of(66)}{view}" for view in views)):
            assert port.ask(path)[0] == 200, path

    def test_a_traceback_is_folded_under_its_message(self, port):
        port.store([tool(1, "pay", parent=0, trace=67, error="Oops('down')Traceback (most recent call last):\n a.py")])
        page = port.ask(f"/runs/{id_of(67)}/spans/{1:016x}")[2]
        assert re.search(r"down.*<details.*a\.py", page, re.DOTALL) and "most recent" not in page.split("<details")[0]

    def test_a_run_whose_call_another_run_counts_says_so(self, port):
        port.store([chat((9, 1), "chatcmpl-twice", trace=trace) for trace in (68, 69)])
        runs = {run["trace_id"]: run for run in port.json("/api/runs?limit=200")["runs"]}
        counts = [(runs[id_of(trace)]["model_calls"], runs[id_of(trace)]["is_duplicate"]) for trace in (68, 69)]
        assert sorted(counts) == [(0, True), (1, False)]
        assert port.ask("/")[2].count("counted in another run") == 1

    def test_an_erased_run_is_not_shown_from_memory(self, port):
        path = f"/runs/{id_of(77)}/conversation"
        assert "Forget me" in port.store(refund(77, "Forget me")).ask(path)[2]
        with serving(port.sidecar):
            spanmill("forget", "--trace", id_of(77), "--yes", "--data-dir", port.sidecar.data_dir)
        assert port.ask(path)[0] == 404


def test_an_empty_store_says_how_to_connect_and_a_sampled_out_run_keeps_its_totals(tmp_path):
    with Port(tmp_path, SPANMILL_SAMPLE_PERCENT="0") as port:
        port.sidecar.engine.listen()
        assert port.sidecar.engine.shared["endpoints"]["otlp http"] in port.ask("/", None)[2]
        assert "No run started" in port.ask("/overview", None)[2]
        port.store(refund(CLEAN, "The kettle leaks."))
        assert re.search(r"sampled out: \w+.*3,000 in.*\$0\.0090", port.ask("/", None)[2], re.DOTALL)
        page = port.ask(f"/runs/{id_of(CLEAN)}", None)[2]
        assert ("It was sampled out" in page, page.count('role="treeitem"')) == (True, 5)


def test_encrypted_payloads_are_shown_and_not_searched(tmp_path):
    with Port(tmp_path, SPANMILL_PAYLOAD_KEY="k" * 32).store(refund(CLEAN, "The kettle leaks.")) as port:
        assert port.json("/api/runs")["runs"][0]["asked"] == "The kettle leaks."
        assert "Search is off" in port.ask("/")[2]
        assert "encrypted" in port.ask("/api/runs?q=kettle")[2]


def test_over_servers_content_comes_from_mongodb(tmp_path, external_stores):
    with Port(tmp_path, "production").store([*sample_runs(), *refund(9, "Again.", outages=1)]) as port:
        assert [run["answered"] for run in port.json("/api/runs?user=ada")["runs"][:2]] == [
            "Your money is on its way."
        ] * 2
        (run,) = port.json("/api/runs?q=LAMP+says+%22no")["runs"]
        assert run["asked"] == 'The lamp says "no signal".'
        assert [port.ask(path)[0] for path in ("/", "/totals", "/overview", f"/runs/{id_of(FAILED)}")] == [200] * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"endpoint": "0.0.0.0:0"}, "takes a `token`"),
        ({"endpoint": ":0", "token": " "}, "takes a `token`"),
        ({"endpoint": "mill.test:0"}, "takes a `token`"),
        ({"token": "short"}, "16 or more"),
        ({"token": CONTENT, "totals_token": CONTENT}, "must differ"),
        ({"allowed_hosts": "https://mill.test"}, "without scheme"),
    ],
)
def test_unsafe_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        AdminSettings(**settings)
    assert CONTENT not in str(refusal.value)


def test_ui_serves_a_store_and_lets_other_commands_through(tmp_path):
    with InProcess(tmp_path) as sidecar:
        sidecar.send(*refund(CLEAN, "The kettle leaks."))
        sidecar.flush()
    folder = ["--data-dir", tmp_path / "data"]
    with subprocess.Popen([SPANMILL, "ui", "--port", "0", *folder], stdout=subprocess.PIPE, text=True) as ui:
        try:
            endpoint = re.search(r"http://(\S+)/", ui.stdout.readline())[1]
            assert "The kettle leaks." in ask(endpoint, "/")[2]
            assert json.loads(ask(endpoint, "/api/status")[2]) == {"running": False}
            assert endpoint in spanmill("ui", "--port", "0", *folder).stdout
            assert id_of(CLEAN) in spanmill("traces", *folder).stdout
            feedback = json.dumps({"trace_id": id_of(CLEAN), "value": 1})
            assert ask(endpoint, "/api/feedback", body=feedback, Content_Type="application/json")[0] == 202
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    with InProcess(tmp_path) as sidecar:
        assert sidecar.value("SELECT value FROM scores") == 1


def test_the_daemon_loads_no_page_until_one_is_asked_for():
    loaded = "import sys, spanmill.console.daemon; print(*[name for name in sys.modules if '.web.' in name])"
    names = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, check=True).stdout.split()
    assert sorted(names) == ["spanmill.console.web.access", "spanmill.console.web.routes"]
