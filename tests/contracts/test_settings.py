import pytest

from goald.errors import Invalid
from goald.settings import load_settings, settings_path


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    settings_path().parent.mkdir()

    def read(text, encoding="utf-8"):
        settings_path().write_bytes(text.encode(encoding))
        return load_settings()

    return read


def test_settings_as_people_save_them(read):
    settings = read('\ufeffagent =\u00a0"codex"\r\ncheck_timeout = "2 H"\r\n[agents.codex]\r\nmodel = "m"')
    assert (settings.agent, settings.check_timeout.seconds, settings.for_agent("codex").model) == ("codex", 7200, "m")
    assert read('```toml\nagent = "codex"\n```\n').agent == "codex"


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ('Agnet = "claude"', "unknown setting `Agnet`", "Did you mean agent?"),
        ('[notify]\nurl = "x"', "`url` in [notify]", "Did you mean urls?"),
        ('[remote]\nagent = "claude"', "`agent` in [remote]", "above the first [table]"),
        ("[agents.codex]\nprice = {input = 1, ouput = 2}", "[agents.NAME.price]", "Did you mean output?"),
        ('[agents.Codex]\nmodel = "m"', "'Codex'", "Did you mean codex?"),
        ('reviewer = "claude."', "no agent named", "Did you mean claude?"),
        ('writable = "~/cache"', "`writable`", "Write a list"),
        ("round_timeout = 30", "`round_timeout`: '30' is not a duration", "Correct it"),
        ("\nagent = claude", "line 2", "straight quotes"),
    ],
)
def test_a_mistake_gets_its_cause_and_a_fix(read, text, cause, fix):
    with pytest.raises(Invalid) as raised:
        read(text)
    assert cause in raised.value.message and fix in raised.value.hint


def test_another_encoding_is_named(read):
    with pytest.raises(Invalid, match="not UTF-8"):
        read('agent = "claude"', "utf-16")
