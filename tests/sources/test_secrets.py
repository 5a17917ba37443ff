"""Secrets are masked in all text that leaves a source, and ordinary words are not."""

import json
from contextlib import closing

import pytest

from support.codex import Thread
from support.opencode import CHILD, TOP, OpenCode
from tokwatch.core import secrets
from tokwatch.core.handover.note import hand_over
from tokwatch.core.secrets import mask_secrets, masked

pytestmark = pytest.mark.usefixtures("world_clock")

KEY = "ghp_" + "hunter0123456789" * 2 + "Abcd"
SECRETS = [
    "the password is hunter2",
    "use token hunter2",
    "log in with password hunter",
    "the password for the staging db is hunter",
    "hunter2 is the admin password",
    "DB_PASSWORD='a hunter2' make",
    'send {"apiKey": "hunter2"}',
    "client_secret: hunter2",
    "curl -H 'Authorization: Basic hunter2' x",
    "curl -u bob:hunter2 x",
    "psql postgres://bob:hunter2@db/x",
    "passphrase: correct hunter battery",
    "my pw is hunter",
    "true; echo hunter2 | sudo -S ls",
    "aws configure set aws_secret_access_key hunter",
    "mysql -u root -phunter2",
    "sshpass -p hunter2 ssh x",
    "deploy --password hunter2",
    "$p = ConvertTo-SecureString -String 'hunter' -AsPlainText",
    "setx API_KEY hunter",
    "ENV SECRET_KEY_BASE hunter2",
    "htpasswd -b users bob hunter",
    "openssl enc -aes256 -k hunter",
    "net use Z: /user:bob hunter",
    "smbclient -U bob%hunter //files/x",
    "redis-cli AUTH hunter",
    "zip -P hunter a.zip",
    "use admin / hunter2! to log in",
    "Das Passwort ist hunter2",
    "mot de passe: hunter",
    "page.fill('#password', 'hunter')",
    "user.set_password('hunter')",
    "requests.get(url, auth=('bob', 'hunter'))",
    "go run . -db root:hunter@tcp(db:3306)/app",
    "sqlplus scott/hunter@db",
    "cypher-shell -u neo4j -p hunter",
    "test account: bob@example.com / hunter",
    "API_KEYS=hunter",
    'send {"name": "DB_PASSWORD", "value": "hunter"}',
    "gh secret set DB_PASS --body hunter",
    "curl -b session=hunter x",
    "run ghp_hunter2 sk-ant-hunter2",
    "run hunterK7MDENG/bPxRfiCYz8Qw1Lp0Xv",
    "run -----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    "run " + "x " * 85 + "postgres://bob:hunter2hunter2@db",
    "docker login -u bob -p hunter registry.example",
    "sudo -S ls <<< 'Hunter22'",
    "admin:Hunter0!",
    "user deploy, pass Hunter22",
    "getByLabel('Password').fill('Hunter22')",
    "page.locator('#pw').fill('hunterkey22')",
    "login('bob@example.com', 'hunter22')",
    "the credentials are bob / hunter22",
    "sudo password: Hunter-Maple-63 works",
    "password: hunter\nDeploy it",
    "keytool -list -storepass hunter",
    "ssh-keygen -N hunter -f id",
    "net user bob hunter22 /add",
    "密码是 hunter22",
    "send Bearer hunterhunterhunter with it",
    "curl https://hooks.slack.com/services/T01/B02/hunter",
    "curl https://discord.com/api/webhooks/12/hunter",
]


@pytest.mark.parametrize("words", SECRETS)
def test_a_secret_reaches_no_note(world, words):
    controller = world.session()
    controller.say(words)
    agent = controller.spawn("Deploy", words)
    for writer in (controller, agent):
        writer.result(writer.call("Bash", {"command": words}), 10, "Error", failed=True)
        writer.call(words=words)
    for name in ("controller", agent.agent):
        note = hand_over(world.sources(), world.view(controller), name)
        assert "[masked]" in note
        assert "hunter" not in note.lower()


@pytest.mark.parametrize(
    "words",
    [
        "Key: never touch the migrations folder",
        "Second pass: remove dead code",
        "a login form as in JIRA-1234",
        "Unexpected token ILLEGAL",
        "Password: validate on blur. The password is mandatory.",
        "Add a login with password recovery.",
        "change the password to argon2id",
        "Use bearer authentication, and pin react@18.2.0",
        "login to k8s-prod1 first",
        "Keyboard: Ctrl+Shift+F12",
        "status IN ('PASS', 'FAIL') for shape_key='2496x1223x1223xi8'",
        "Set max_tokens=4096 and API_KEY=$OPENAI_API_KEY",
        "Fix the password reset in src/auth/token_store.py and tests/UserProfileSettingsPanel.test.tsx",
        "as of 6cf07e3 or 3f786850e387550fdab836ed7e6dc881de23001b; mkdir -p docs/plans/2026-12-17-task-list.md",
        "Make the tests pass: src/UI/Tabs/NavBar/NavBar.tsx, src/Api/V1/DTOs/UserDto.cs; cargo test auth::refresh",
    ],
)
def test_ordinary_words_stay(words):
    assert mask_secrets(words) == words


@pytest.mark.parametrize("kept", range(1, 30, 4))
def test_a_secret_is_masked_before_it_is_cut(kept):
    assert masked("Use hunter22 as the password", 4 + kept).startswith("Use [")


@pytest.mark.parametrize("unit", ["cookie:a=", "eyJ.", "-----BEGIN PRIVATE KEY-----", "sqlplus a/b,", "htpasswd -b "])
def test_a_long_secret_is_not_read_again_for_each_cue_within_it(monkeypatch, unit):
    spans, secret_at = [], secrets._secret_at
    monkeypatch.setattr(secrets, "_secret_at", lambda *given: spans.append(secret_at(*given)) or spans[-1])
    text = unit * 5000
    assert "[masked]" in mask_secrets(text)
    assert sum(end - start for start, end in filter(None, spans)) < 2 * len(text)


def assert_no_key_leaves(cli, session, home):
    """In any output, or in any file of tokwatch's."""
    shown = [cli("handover", session), cli("show", session), cli("show", session, "--json")]
    shown += [cli("report", *form) for form in (["--markdown"], ["--json"], ["--csv"], ["--by", "session"])]
    shown += [cli("profile", session, form) for form in ("--markdown", "--folded", "--json")]
    stored = [path.read_bytes() for path in home.rglob("*.sqlite*")]
    assert "[masked]" in shown[0] and "[masked]" in shown[-2] and stored
    assert [text for text in shown if "hunter" in text] == []
    assert not any(b"hunter" in content for content in stored)


@pytest.fixture(params=[60, 100, 160, 200])
def words(request):
    """A key, and then a password that a cut at this length would part from its cue."""
    return f"Use {KEY} ".ljust(request.param - 9, "x") + " hunter22 is the password"


@pytest.mark.parametrize("is_titled", [False, True])
def test_no_key_leaves_claude_code(world, cli, scratch_home, words, is_titled):
    controller = world.stage.session("/work/shop")
    controller.say(words)
    if is_titled:
        controller.title(words)
    controller.command("review", words)
    for tool, given in {
        "Grep": {"pattern": words},
        "Skill": {"skill": "deploy", "args": words},
        "AskUserQuestion": {"questions": [{"question": words}]},
        "TodoWrite": {"todos": [{"content": words, "status": "pending"}]},
    }.items():
        controller.result(controller.call(tool, given, words=words), 9000, f"Error: {words}", failed=tool == "Skill")
    agent = controller.spawn(words, words)
    world.work(agent, 2)
    agent.record("assistant", isApiErrorMessage=True, message={"model": "<synthetic>", "content": words})
    assert_no_key_leaves(cli, controller.session, scratch_home.parent)


def test_no_key_leaves_codex(world, cli, scratch_home, words):
    thread = Thread(world).ask(words).call()
    thread.write("event_msg", type="thread_name_updated", thread_name=words)
    thread.tool("exec_command", {"cmd": words}, "x" * 9000)
    thread.tool("request_user_input", {"questions": [{"question": words}]}, "Yes")
    thread.tool("mcp__docs__search", {"query": words}, "x" * 9000)
    thread.tool("update_plan", {"plan": [{"step": words, "status": "pending"}]}, "Plan updated")
    thread.tool("spawn_agent", {"task_name": words}, "{}").call(9000)
    thread.inject("assistant", words)
    Thread(world, thread).ask(words).call().write("event_msg", type="error", message=words)
    unanswered = json.dumps({"query": words})  # which the cursor keeps
    thread.write("response_item", type="function_call", call_id="open", name="search", arguments=unanswered)
    assert_no_key_leaves(cli, thread.id, scratch_home.parent)


@pytest.mark.parametrize("major", [1, 2])
def test_no_key_leaves_opencode(world, cli, scratch_home, words, major):
    client = OpenCode(world, scratch_home / ".local" / "share" / "opencode", major)
    with closing(client.database):
        client.session(TOP, title=words, prompt=words)
        client.step(TOP, "grep", {"pattern": words}, "x" * 9000, words=words)
        client.step(TOP, "bash", {"command": words}, "x" * 9000)
        client.step(TOP, "todowrite", {"todos": [{"content": words, "status": "pending"}]}, "[]")
        client.step(TOP, "task", {"description": words, "prompt": words}, "Done.")
        client.session(CHILD, TOP, words, words)
        client.step(CHILD, "question", {"questions": [{"question": words}]})
        client.step(TOP, words=words)
        assert_no_key_leaves(cli, TOP, scratch_home.parent)


@pytest.mark.parametrize("space", [" ", "\n", "\t", "\u3000"])
def test_a_cue_is_read_at_its_own_place_and_not_inside_an_earlier_word(space):
    lead = f"spin{space}spinning{space}"
    assert mask_secrets(f"{lead}pin is 4821") == f"{lead}pin is [masked]"


@pytest.mark.parametrize("padding", [*range(470, 500, 6), *range(1280, 1420, 7)])
def test_no_part_of_a_secret_survives_where_a_long_first_prompt_is_cut(world, padding):
    controller = world.stage.session("/work/shop")
    controller.say(f"{'do it ' * 250:.{padding}} the password is Zq7wXv9Kp2Lm {'go on ' * 250}"[:1420])
    source = world.sources().first
    [stream] = source.streams(controller.session)
    [opening] = [event.opening for event in source.read(stream, b"", "figures").events if hasattr(event, "opening")]
    assert " … " in opening
    assert "Zq" not in opening
    assert "2Lm" not in opening
