"""Runs a real coding harness against a scripted model, in a home and a project of its own.

    claude = ClaudeCode(tmp_path, files={"a.py": source(3000)})
    model = claude.run([claude.read("a.py"), claude.shell("cat a.py")])
    model.bill, model.requests[0].blocks, claude.logs
    claude.toolscope("import", "--from", claude.name)

The environment is cleared and the key is a dummy. The model's server is also the proxy, and turns away every
request for another host. `npm install --no-package-lock` in this folder installs the harnesses.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

from harnesses.billing_model import BillingModel
from harnesses.script import Script
from peers import need
from scripted_model import Call, FreeformCall

HERE = Path(__file__).parent
_WORDS = "order total price user item count value index result cache token parse write check load".split()  # noqa: SIM905
_TOKENS_A_LINE = 11
_TIMESTAMP = re.compile(r'(?<="timestamp":")[\d-]+T[\d:.]+(?=Z")')


def source(tokens, seed=0):
    """Lines that look like code, of about this many tokens."""
    chance = random.Random(seed)
    return "".join(
        "    {}_{} = {}.{}({}, {})\n".format(*chance.choices(_WORDS, k=5), line % 1000)
        for line in range(tokens // _TOKENS_A_LINE)
    )


def mcp_server(tools=1):
    """A server whose tool `rows(count)` returns that many lines, beside others that only take up room."""
    return {"command": sys.executable, "args": ["-S", str(HERE / "rows_server.py"), str(tools)]}


class Harness:
    name: str  # as `toolscope import --from` has it
    program: str
    log_files: str  # a pattern under the home

    def __init__(self, folder, files=None):
        self.executable = HERE / "node_modules" / ".bin" / self.program
        need(self.executable.exists() and shutil.which("node"), self.name)
        self.folder = Path(folder).resolve()
        self.home, self.project, self.store = (self.folder / name for name in ("home", "project", "store"))
        for made in (self.home, self.project, self.folder / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        for path, content in (files or {}).items():
            self.write(path, content)

    def write(self, path, content):
        """Text, or anything else as JSON. A relative path is in the project."""
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    @property
    def logs(self):
        return sorted(self.home.glob(self.log_files))

    def run(self, script, *arguments, prompt="Do the work.", env=None):
        """One prompt, against a model with an empty cache. `script` is a `Script`, or its steps."""
        with BillingModel(script if callable(script) else Script(script)) as model:
            proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), model.url)
            proxies |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
            command, own_env = self._prepare(model.url, prompt, arguments)
            self.printed = self._call([self.executable, *command], proxies | own_env | (env or {}))
        assert model.requests, self.printed
        self._log_pauses(model.pauses)
        return model

    def toolscope(self, *arguments, code=0):
        """Runs a command as the harness's user would: in the project, with that home."""
        env = {"TOOLSCOPE_STORE": self.store, "TOOLSCOPE_DOWNLOAD": "false", "TOOLSCOPE_STRICT": 1}
        return self._call([sys.executable, "-m", "toolscope", *arguments], env, code)

    def _prepare(self, url, prompt, arguments):
        """Writes the user's settings, and returns the command's arguments and environment."""
        raise NotImplementedError

    def _call(self, command, env, code=0):
        path = os.pathsep.join([str(Path(shutil.which("node")).parent), "/usr/bin", "/bin"])
        env = {"PATH": path, "HOME": self.home, "TMPDIR": self.folder / "tmp", "SHELL": "/bin/bash"} | env
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.project,
            env={"LANG": "C.UTF-8", "PWD": str(self.project)}
            | {key: str(value) for key, value in env.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == code, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout if code == 0 else done.stdout + done.stderr

    def _log_pauses(self, pauses):
        """No test waits for a cache to expire, so the rows before each pause are made that much older."""

        def earlier(match):
            logged = datetime.fromisoformat(match[0] + "+00:00")
            logged -= timedelta(seconds=sum(seconds for when, seconds in pauses if logged <= when))
            return logged.replace(tzinfo=None).isoformat(timespec="milliseconds")

        for log in self.logs if pauses else ():
            log.write_text(_TIMESTAMP.sub(earlier, log.read_text()))


class ClaudeCode(Harness):
    name, program, log_files = "claude-code", "claude", ".claude/projects/**/*.jsonl"
    allowed = "Bash,Read,Grep,Glob,Write,Edit,Agent,Skill,mcp__rows"

    def read(self, path, **options):
        return Call("Read", file_path=str(self.project / path), **options)

    def shell(self, command):
        return Call("Bash", command=command)

    def delegate(self, task):
        """Starts a sub-agent, which takes the steps that the script has for `task`."""
        options = {"subagent_type": "general-purpose", "run_in_background": False}
        return Call("Agent", description="Look around", prompt=task, **options)

    def _prepare(self, url, prompt, arguments):
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        env = dict.fromkeys((*quiet, "DISABLE_ERROR_REPORTING"), 1)
        permissions = ["--permission-mode", "default", "--allowedTools", self.allowed]
        command = ["-p", prompt, *permissions, "--output-format", "json", *arguments]
        return command, env | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}


class Codex(Harness):
    """The default model reaches its tools through a script. One that is named, such as gpt-5.5, calls them."""

    name, program, log_files = "codex", "codex", ".codex/sessions/**/*.jsonl"

    def __init__(self, folder, files=None, *, model=None):
        super().__init__(folder, files)
        self.model = model
        (self.home / ".codex").mkdir(exist_ok=True)

    def trust_project(self):
        """Until then, Codex does not read the project's settings."""
        self.write(
            self.home / ".codex/config.toml", f'[projects."{self.project}"]\ntrust_level = "trusted"\n'
        )

    def read(self, path):
        return self.shell(f"cat {path}")

    def shell(self, command):
        if self.model:
            return Call("exec_command", cmd=command)
        return FreeformCall(
            "exec", f"text((await tools.exec_command({{cmd: {json.dumps(command)}}})).output)"
        )

    def delegate(self, task):
        name = re.sub(r"\W", "", task.lower())
        spawn = Call("collaboration/spawn_agent", task_name=name, message=task, fork_turns="none")
        return spawn, Call("collaboration/wait_agent", timeout_ms=600_000)

    def _prepare(self, url, prompt, arguments):
        """The rig's settings are options, so that both of the settings files are the test's to write."""
        provider = f'{{name="scripted", base_url="{url}/v1", env_key="DUMMY_KEY", wire_api="responses"}}'
        settings = ["model_provider=scripted", f"model_providers.scripted={provider}"]
        settings += ["check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false"]
        settings += ["sandbox_workspace_write.exclude_slash_tmp=true"]
        settings += ["features.plugins=false"]  # or else it fetches their catalogue
        settings += [f"model={self.model}"] if self.model else []
        options = [word for setting in settings for word in ("-c", setting)]
        command = ["exec", "--skip-git-repo-check", "--json", "--sandbox", "workspace-write", *options]
        return [*command, *arguments, prompt], {"DUMMY_KEY": "dummy"}


class GeminiCli(Harness):
    name, program, log_files = "gemini-cli", "gemini", ".gemini/tmp/*/chats/**/*.json*"

    def read(self, path):
        return Call("read_file", file_path=str(self.project / path))

    def shell(self, command):
        return Call("run_shell_command", command=command)

    def delegate(self, task):
        return Call("invoke_agent", agent_name="generalist", prompt=task)

    def _prepare(self, url, prompt, arguments):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.write(self.home / ".gemini/settings.json", settings)
        self.write(self.home / ".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        command = ["-p", prompt, "--model", "gemini-3-pro-preview", "--approval-mode", "yolo", *arguments]
        return command, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}


class Opencode(Harness):
    name, program, log_files = "opencode", "opencode", ".local/share/opencode/opencode*.db"
    model = "claude-sonnet-4-6"

    def read(self, path, **options):
        return Call("read", filePath=str(self.project / path), **options)

    def shell(self, command):
        return Call("bash", command=command, description="Run a command")

    def delegate(self, task):
        return Call("task", description="Look around", prompt=task, subagent_type="general")

    def _prepare(self, url, prompt, arguments):
        provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}}
        settings = {"provider": provider, "autoupdate": False, "share": "disabled", "snapshot": False}
        self.write(self.home / ".config/opencode/opencode.json", settings)
        quiet = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        command = ["run", "--model", f"anthropic/{self.model}", "--title", "Work", *arguments, prompt]
        return command, {f"OPENCODE_DISABLE_{name}": "true" for name in quiet} | {
            "npm_config_offline": "true"
        }
