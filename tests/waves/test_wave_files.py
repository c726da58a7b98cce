import json
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from goald.contracts.waves import is_wave_file, load_wave
from goald.domain.contract import CommandCheck
from goald.domain.waves.plan import (
    EvalTarget,
    Executor,
    ExitContract,
    Promotion,
    ProofArtifact,
    Skill,
    WaveAgent,
    WavePlan,
)

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"

MINIMAL = """\
## Checks
- `make test`

## Agent A1: Parser

### Prompt
```text
Write the parser.

File ownership (only touch these paths):
- src/
```
"""

FULL = """\
# Wave 3 - Search

**Commit message**: `Add search`

## Component promotions
- index: repo-landed

## Eval targets
- id: recall | selection: pinned | benchmarks: small, large | objective: Find more | threshold: above 0.9

## Agent A1: Index

### Executor
- id: codex
- model: large-1
- fallbacks: claude, opencode
- budget.minutes: 45

### Skills
- signal-hygiene

### Components
- index

### Exit contract
- completion: integrated
- durability: durable
- proof: unit
- doc-impact: owned

### Deliverables
- src/index.py

### Proof artifacts
- path: out/run.json | kind: log | required-for: repo-landed
- path: out/live.json | required-for: pilot-live

### Depends on agents
- D1

### Checks
- `pytest tests/index`

### Prompt
```text
Build the index.
## Not a heading

File ownership:
- src/
- out/

Afterwards, in this order:
- tidy up
```

## Agent D1: Design
### Capabilities
- design
### File ownership
- docs/design.md
- api.py
### Prompt
Design it.

## Agent E0: cont-EVAL
### File ownership
- reviews/eval.md
### Prompt
Measure it.

## Agent Q: Last word
### Role prompts
- docs/agents/wave-cont-qa-role.md
### File ownership
- notes.md
- reviews/qa.md
### Prompt
Judge it.

## Checks
- `make test`
"""

CONFIG = '{"defaultLane": "web", "skills": {"base": ["tidy"]}, "lanes": {"web": {"validation": {"testCommand": "x"}}}}'
FRONT = '+++\nid = 7\ntitle = "Seven"\ndepends_on = [5, 6]\nvalidation = ["cargo test"]\n+++\n'


@pytest.fixture
def load(tmp_path):
    def load(text, name="plan.md", files=None, lane=None):
        for path, content in {name: text, **(files or {})}.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_wave(tmp_path / name, tmp_path, lane)

    return load


def errors(loaded):
    return [problem for problem in loaded.problems if problem.level == "error"]


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def test_a_minimal_wave_loads_without_a_word(load):
    loaded = load(MINIMAL)
    prompt = "Write the parser.\n\nFile ownership (only touch these paths):\n- src/"
    agent = WaveAgent("A1", "Parser", prompt, ownership=("src/",))
    assert loaded.plan == WavePlan("main", 0, "plan", (agent,), checks=(CommandCheck("make test"),))
    assert loaded.problems == ()


def test_every_section_reaches_the_plan(load):
    plan = load(FULL).plan
    assert (plan.number, plan.title, plan.commit_message) == (3, "Search", "Add search")
    assert plan.checks == (CommandCheck("make test"),)
    assert plan.eval_targets == (EvalTarget("recall", "Find more", "above 0.9", ("small", "large")),)
    index = plan.agents[0]
    assert plan.promotions_of(index) == plan.promotions == (Promotion("index", "repo-landed"),)
    assert index.ownership == ("src/", "out/")
    assert index.executor == Executor("codex", "large-1", ("claude", "opencode"), 45)
    assert index.exit_contract == ExitContract("integrated", "durable", "unit", "owned")
    assert index.proof_artifacts == (ProofArtifact("out/run.json", "log"), ProofArtifact("out/live.json", "", False))
    assert (index.deliverables, index.depends_on, index.resident) == (("src/index.py",), ("D1",), True)
    assert index.checks == (CommandCheck("pytest tests/index"),)
    assert [(agent.role, agent.stages, agent.report) for agent in plan.agents[1:]] == [
        ("design", ("design", "implementation"), "docs/design.md"),
        ("cont-eval", ("cont-eval",), "reviews/eval.md"),
        ("cont-qa", ("cont-qa",), "reviews/qa.md"),
    ]
    assert [agent.id for agent in plan.agents_in("implementation")] == ["A1", "D1"]
    assert msgspec.json.decode(msgspec.json.encode(plan), type=WavePlan) == plan


def test_front_matter(load):
    plan = load(FRONT + MINIMAL, "wave-1.md").plan
    assert (plan.number, plan.title, plan.depends_on) == (7, "Seven", (5, 6))
    assert [check.run for check in plan.checks] == ["make test", "cargo test"]


@pytest.mark.parametrize(
    ("name", "lane", "expected"),
    [
        ("docs/plans/waves/wave-12.md", None, ("main", 12)),
        ("docs/web/plans/waves/wave-2.md", None, ("web", 2)),
        ("docs/web/plans/waves/wave-2.md", "api", ("api", 2)),
        ("waves/04-launcher.md", None, ("main", 4)),
        ("2027-01-02.md", None, ("main", 0)),
    ],
)
def test_lane_and_number(load, name, lane, expected):
    plan = load(MINIMAL, name, lane=lane).plan
    assert (plan.lane, plan.number) == expected


def test_a_lane_must_suit_a_branch_name(load):
    assert "lane" in errors(load(MINIMAL, lane="../up"))[0].message


@pytest.mark.parametrize(
    ("heading", "role", "infra", "deploy"),
    [
        ("A8: Integration", "integration", False, False),
        ("a0: cont-QA", "cont-qa", False, False),
        ("A9: Docs", "documentation", False, False),
        ("S1: Audit\n### Capabilities\n- security-review", "security", False, False),
        ("A2: Infra checks", "implementation", True, False),
        ("A2: Ship\n### Capabilities\n- deploy-validation", "implementation", False, True),
    ],
)
def test_roles(load, heading, role, infra, deploy):
    (agent,) = load(MINIMAL.replace("A1: Parser", heading)).plan.agents
    assert (agent.role, agent.stages, agent.infra, agent.deploy) == (role, (role,), infra, deploy)


def test_role_prompts_and_skills_come_from_the_project_into_the_plan(load):
    text = MINIMAL + "### Role prompts\n- role.md\n### Skills\n- tidy\n"
    missing = load(text)
    assert [(problem.level, problem.line) for problem in missing.problems] == [("warning", 14), ("warning", 16)]
    role = "---\ntitle: x\n---\n# Role\n```\nexample\n```\n## Standing prompt\n\n```text\nBe strict.\n```\nMore."
    found = load(text, files={"role.md": role, "skills/tidy/SKILL.md": "---\nname: tidy\n---\nTidy up.\n"})
    assert found.plan.agents[0].prompt.startswith("Be strict.\n\nWrite the parser.")
    assert (found.plan.skills, found.problems) == ((Skill("tidy", "Tidy up."),), ())
    assert missing.plan != found.plan == load(text + "\n").plan


def test_a_role_prompt_cannot_be_a_link_out_of_the_project(load, tmp_path, tmp_path_factory):
    private = tmp_path_factory.mktemp("elsewhere") / "diary.md"
    private.write_text("private")
    (tmp_path / "role.md").symlink_to(private)
    assert "outside the repository" in errors(load(MINIMAL + "### Role prompts\n- role.md\n"))[0].message


def test_configuration(load):
    config = {
        "roles": {"contQaAgentId": "A1"},
        "executors": {"default": "gemini", "profiles": {"deep": {"id": "claude", "budget": {"minutes": 30}}}},
        "validation": {"testCommand": "npm test", "testCommandTimeout": 60},
        "lanes": {
            "main": {
                "validation": {"testCommand": "npm run all"},
                "runtimePolicy": {"defaultExecutorByRole": {"cont-qa": "codex"}, "fallbackExecutorOrder": ["codex"]},
            }
        },
    }
    plan = load(MINIMAL, files={"wave.config.json": json.dumps(config)}).plan
    assert (plan.default_cli, plan.agents[0].role, plan.agents[0].executor) == ("gemini", "cont-qa", Executor("codex"))
    assert plan.checks[1] == CommandCheck("npm run all", timeout_s=60)
    profiled = MINIMAL + "### Executor\n- profile: deep\n"
    assert load(profiled).plan.agents[0].executor == Executor("claude", None, ("codex",), 30)
    assert load(profiled + "- retry-policy: sticky\n").plan.agents[0].executor.fallbacks == ()


@pytest.mark.parametrize(
    "config",
    ['{\n"a": 1,\n"b"}', '{\n"validation": {\n"testComand": "x"}}', '{\n"validation": {\n"testCommand": ["x"]}}'],
)
def test_a_faulty_configuration_is_an_error_in_its_own_file(load, config):
    loaded = load(MINIMAL, files={"wave.config.json": config})
    assert loaded.plan is None
    assert [(Path(problem.file).name, problem.line) for problem in errors(loaded)] == [("wave.config.json", 3)]


def test_a_configuration_as_people_paste_it_reads_like_a_clean_one(load):
    clean = '{"executors": {"default": "codex"}, "validation": {"testCommand": "npm test"}}'
    pasted = "```json\n" + clean.replace("codex", "Codex").replace("npm ", "npm\u00a0") + "\n```\n"
    plan = load(MINIMAL, files={"wave.config.json": clean}).plan
    assert load(f"```markdown\n{MINIMAL}```\n", files={"wave.config.json": pasted}).plan == plan is not None


@pytest.mark.parametrize("config", ['{"\\ud800": 1}', '{"\\ud800": 1, "\\ud800": 2}', '{"defaultLane": "\\ud800"}'])
def test_half_a_character_in_the_configuration_is_named_in_text_that_can_be_stored(load, config):
    [problem] = load(MINIMAL, files={"wave.config.json": config}).problems
    assert msgspec.json.decode(msgspec.json.encode(problem))["file"].endswith("wave.config.json")


def test_a_repeated_key_cannot_drop_a_check(load):
    config = '{"validation": {"testCommand": "npm test"}, "validation": {}}'
    [error] = errors(load(MINIMAL, files={"wave.config.json": config}))
    assert "`validation` appears twice" in error.message


def test_a_time_limit_must_be_a_number(load):
    [error] = errors(load(MINIMAL, files={"wave.config.json": '{"validation": {"testCommandTimeout": NaN}}'}))
    assert error.message == "`validation.testCommandTimeout` has a value that it cannot take"


def test_shared_plans_are_the_documentation_agents_alone(load):
    """Ownership: shared plans belong to the documentation steward, and other docs to whoever implements."""
    files = {"wave.config.json": '{"sharedPlanDocs": ["plan.md"]}'}
    text = MINIMAL + "## Agent A9: Docs\n### File ownership\n- plan.md\n### Prompt\nGo.\n"
    assert load(text.replace("- src/", "- src/README.md"), files=files).problems == ()
    [error] = errors(load(text.replace("- src/", "- plan.md"), files=files))
    assert (error.line, error.fix) == (line_of(text, "- src/"), "Give it to A9, the documentation agent.")


def test_each_unused_setting_is_warned_about_once(load):
    unused = "### Context7\n- bundle: none\n### Executor\n- codex.search: true\n"
    second = "## Agent A2: B\n### Prompt\nGo.\nFile ownership: b.py\n"
    text = FRONT.replace("id =", 'mode = "x"\nid =') + MINIMAL + unused + second + unused
    loaded = load(text, files={"wave.config.json": '{"skills": {"byRoll": {}}}'})
    names = ["mode", "Context7", "codex.search", "skills.byRoll"]
    assert [problem.message for problem in loaded.problems] == [f"goald does not act on `{name}`" for name in names]
    assert loaded.problems[-1].fix == "Did you mean `byRole`?"
    assert loaded.plan.agents[1].ownership == ("b.py",)


@pytest.mark.parametrize(("path", "overlaps"), [("src/a.py", True), ("src", True), (".", True), ("src2/", False)])
def test_overlapping_ownership_is_reported(load, path, overlaps):
    """Ownership: a path with two owners is pointed out before any agent runs."""
    loaded = load(MINIMAL + f"## Agent A2: B\n### File ownership\n- {path}\n### Prompt\nGo.\n")
    assert loaded.plan
    assert ["A1" in found.message and "A2" in found.message for found in loaded.problems] == [True] * overlaps


def test_owns():
    agent = WaveAgent("A1", "", "", ownership=("src/", "lib", "a/b.py"))
    assert all(map(agent.owns, ["src/x.py", "src/x/y.py", "lib", "lib/x", "a/b.py"]))
    assert not any(map(agent.owns, ["src2/x", "library", "a", "a/b.pyc", "src/../x", "/src/x", "x/src/y", ""]))


FAULTS = [
    ("- out/\n", "- out/\n- ../up\n", "../up", "outside the repository"),
    ("- api.py", "- /etc/passwd", "/etc", "outside the repository"),
    ("- notes.md", "- a/../../b", "a/../", "outside the repository"),
    ("- src/\n", "- src/\n- .git/hooks/\n", ".git", "belongs to git"),
    ("- docs/design.md", "- docs/*.md", "docs/*", "is a pattern"),
    ("- reviews/eval.md", "- reviews/ and no more", "reviews/ and", "is not one path"),
    ("- src/index.py", "- lib/index.py", "lib/", "outside what agent A1 owns"),
    ("durability: durable", "durability: durabel", "durabel", "Did you mean `durable`?"),
    ("- model:", "- modle:", "modle", "Did you mean `model`?"),
    ("id: codex", "id: codx", "codx", "Did you mean `codex`?"),
    ("minutes: 45", "minutes: 0", "minutes: 0", "above zero"),
    ("- D1", "- D9", "D9", "no agent `D9`"),
    ("`pytest tests/index`", "pytest tests/index", "pytest", "one command in backticks"),
    ("- `make test`", "`make test`", "make test", "takes a bullet list"),
    ("benchmarks: small, large | ", "", "recall", "pinned target lists"),
    ("Measure it.", "", "### Prompt\n\n", "has no prompt"),
]
FAULTS_ALONE = [
    ("index: repo-landed", "index: landed-ish", "landed-ish", "component level"),
    ("### Components\n- index\n", "", "index: repo", "no agent owns"),
    ("- proof: unit\n", "", "### Exit", "lacks proof"),
    ("- id: codex", "- id: codex\n- id: claude", "id: claude", "already given"),
    ("Agent Q:", "Agent a1:", "Agent a1", "already used"),
    ("Agent Q:", "Agent ../q:", "../q", "cannot be an id"),
    ("Agent Q:", "Agent A8:", "Agent A8", "has the roles"),
    ("Agent E0: cont-EVAL", "Agent B: Bench", "recall", "no agent judges"),
    ("- D1", "- A1", "- A1", "wait for each other"),
    ("### Capabilities\n- design\n### File ownership\n- docs/design.md\n- api.py\n", "", "Agent D1", "owns no files"),
    ("### Skills", "\x1b[1m### Skills", "### Skills", "terminal escape codes"),
    ("- tidy up\n```", "- tidy up", "```text", "never closed"),
    ("Build the index.", "```sh", "```text", "another code fence"),
    ("\n## Checks", "\n## Chekcs", "## Chekcs", "Did you mean `Checks`?"),
    ("### Deliverables", "### Deliverabels", "Deliverabels", "Did you mean `Deliverables`?"),
    ("# Wave 3", '+++\nvalidations = ["make"]\n+++\n# Wave 3', "validations", "Did you mean `validation`?"),
    ("\n## Checks", "\n##Checks", "##Checks", "is not a heading"),
    ("# Wave 3", "+++\nid = 3\nvalidation = [make]\n+++\n# Wave 3", "validation", "not TOML"),
    ("# Wave 3", '+++\nid = 3\ndepends_on = ["x"]\n+++\n# Wave 3', "depends_on", "`depends_on` has a value that"),
    ("# Wave 3", '+++\nvalidation = "a\\u0000"\n+++\n# Wave 3', "+++", "holds an escape"),
    pytest.param("# Wave 3", f"+++\n{'a.' * 200_000}a = 1\n+++\n# Wave 3", "+++", "limit of 16,000", id="dotted key"),
    ("# Wave 3", "+++\nid = 3\n# Wave 3", "+++", "never closed"),
]


@pytest.mark.parametrize(("old", "new", "at", "said"), FAULTS + FAULTS_ALONE)
def test_a_fault_is_named_with_its_line_and_a_fix(load, old, new, at, said):
    """Ownership: the wave file declares it for each implementer, and a deliverable lies within it."""
    text = FULL.replace(old, new)
    loaded = load(text)
    assert loaded.plan is None
    assert [(found.line, bool(found.fix)) for found in errors(loaded) if said in str(found)] == [
        (line_of(text, at), True)
    ]


def test_all_faults_are_found_in_one_pass(load):
    text = FULL
    for old, new, _, _ in FAULTS:
        text = text.replace(old, new)
    assert [problem.line for problem in errors(load(text))] == sorted(line_of(text, at) for _, _, at, _ in FAULTS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "  \n"),
        ("+++\nid", "\ufeff\n+++ \nid"),
        ("\n## Agent A1: Index", "\n## agent  A1 \u2013 Index"),
        ("### Exit contract", "### **Exit Contract:**"),
        ("### Exit contract", "### Exit contracts"),
        ("## Agent D1", "## Checklist\nSome prose.\n## Agent D1"),
        ("### Executor\n- id:", "###\u00a0Executor\n\n\t- `ID` :"),
        ("**Commit message**:", "**Commit message:**"),
        ("minutes: 45", "minutes: 45 min"),
        ("durability: durable", "Durability: `Durable`"),
        ("- src/index.py", "* `./src/index.py` (new)"),
        ("- src/index.py", "1. src\\index.py - the index"),
        ("- D1", "Only one:\n\n- d1"),
        ("- `make test`", "- [ ] Tests: `make test`"),
        ("### Skills", "## Aside\nSome prose.\n### Skills"),
        ("### Checks\n- `pytest", "<!--\n### Checks\n- `false`\n-->\n### Checks\n- `pytest"),
        ('["cargo test"]', '"cargo test"'),
        ("cargo test", "cargo\u00a0test"),
    ],
)
def test_files_as_people_type_them_read_like_clean_ones(load, old, new):
    clean = FRONT + FULL
    assert old in clean
    assert load(clean.replace(old, new)).plan == load(clean).plan is not None


@pytest.mark.parametrize("content", [b"", MINIMAL.encode("utf-16"), b"x" * 2**21])
def test_a_file_that_is_no_wave_gets_one_error(load, content):
    assert [bool(problem.fix) for problem in errors(load(content))] == [True]


def test_damaged_files_give_a_plan_or_an_error(load):
    rng = random.Random(3)
    pieces = ["", "\n", "`", "```", "- ", ":", "|", "#", "+++", '"', "..", "/", "\x1b", "\n## Agent ", "=", "["]
    pieces += ["\\ud800", "\\u0000", "null"]
    outcomes = set()

    def damaged(text, times):
        for _ in range(times):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(9) :]
        return text

    for _ in range(150):
        text = damaged(FRONT + FULL, 3)
        loaded = load(text, files={"wave.config.json": damaged(CONFIG, rng.random() < 0.3)})
        assert (loaded.plan is None) == bool(errors(loaded))
        assert msgspec.json.decode(msgspec.json.encode(loaded.plan), type=WavePlan | None) == loaded.plan
        outcomes.add(loaded.plan is None)
    assert outcomes == {True, False}


def test_is_wave_file():
    assert is_wave_file(Path("plan.txt"), MINIMAL)
    assert is_wave_file(Path("plan.md"), MINIMAL.replace("A1", "api"))
    assert is_wave_file(Path("wave-3.md"), "")
    assert not is_wave_file(Path("goal.yaml"), "# Agent A1: a comment\nid: x\n")
    assert not is_wave_file(Path("goal.md"), "# Goal\n## Agent notes: none\n")


@pytest.mark.skipif(not CORPUS.is_dir(), reason="no corpus")
def test_real_files_validate_on_their_own():
    files = list(CORPUS.glob("*/*"))
    waves = [path for path in files if is_wave_file(path, path.read_text())]
    assert waves == [path for path in files if path.parent.name == "wave"] != []
    for path in waves:
        loaded = load_wave(path, None)
        assert errors(loaded) == []
        assert len(loaded.plan.agents) == path.read_text().count("\n## Agent ")
        assert all(agent.ownership for agent in loaded.plan.agents)


def test_a_wave_loads_although_its_parser_was_imported_first():
    """As when another thread of the daemon gets there first."""
    code = "import pathlib, sys, goald.contracts.waves.load, goald.contracts.waves as waves; "
    code += "print(waves.load_wave(pathlib.Path(sys.argv[1]), None).plan.number)"
    example = Path(__file__).parents[2] / "examples/wave/wave-1.md"
    assert subprocess.check_output([sys.executable, "-c", code, example], text=True) == "1\n"
