"""Waves of scripted shell agents, for tests and benchmarks. Everything but the agents' minds is real."""

import json
from collections import Counter

from tests.support.host import wait_for
from tests.support.repos import git

WAVE = "main-wave-1"
BRANCH = "goald/main/wave-1"
PROOF = "echo '[wave-proof] completion=integrated durability=durable proof=unit state=met'"
COMPONENT = "echo '[wave-component] component=parser level=repo-landed state=met'"
EVAL = "echo '[wave-eval] state=satisfied targets=1 benchmarks=1 regressions=0 target_ids=speed benchmark_ids=quick'"
INTEGRATION = "echo '[wave-integration] state=ready-for-doc-closure claims=3 conflicts=0 blockers=0'"
GATE = "echo '[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass'"
PASS = f"{GATE}; echo 'Verdict: PASS'"
EXIT_CONTRACT = ["completion: integrated", "durability: durable", "proof: unit", "doc-impact: none"]
RESIDENT = {"skills": ["signal-hygiene"]}


def agent(name, *owns, title="Review and work", **sections):
    """Each keyword is a section, such as `exit_contract`, with its bullets."""
    sections = {"file_ownership": owns, **sections}
    lists = (
        f"### {key.replace('_', ' ')}\n" + "".join(f"- {x}\n" for x in items)
        for key, items in sections.items()
        if items
    )
    return f"## Agent {name}: {title}\n### Prompt\n```text\nDo your part, {name}.\n```\n" + "".join(lists)


def wave_text(*agents, checks=(), head=""):
    listed = "## Checks\n" + "".join(f"- `{check}`\n" for check in checks) if checks else ""
    return f"# Scripted\n\n{head}\n{listed}\n" + "\n".join(agents)


WHOLE_WAVE = wave_text(
    agent("D1", "docs/design.md", capabilities=["design"]),
    agent("A1", "a/", exit_contract=EXIT_CONTRACT, deliverables=["a/a.txt"], components=["parser"]),
    agent("A2", "b/", deliverables=["b/b.txt"], checks=["`test -s b/b.txt`"]),
    agent("A3", "c.txt", ".tmp/proof/", proof_artifacts=[".tmp/proof/c.log"]),
    agent("S1", ".tmp/security.md", capabilities=["security-review"]),
    agent("E0", "reviews/eval.md"),
    agent("A8", ".tmp/integration.md"),
    agent("A9", "docs/plan.md"),
    agent("A0", "reviews/cont-qa.md"),
    checks=["test -s a/a.txt && test -s c.txt"],
    head="## Component promotions\n- parser: repo-landed\n\n## Eval targets\n"
    "- id: speed | selection: pinned | benchmarks: quick | objective: fast | threshold: none\n",
)
WHOLE_SCRIPTS = {
    "D1": "put docs/design.md; echo '[wave-design] state=ready-for-implementation decisions=1 assumptions=0 "
    "open_questions=0'",
    "A1": f"test -s docs/design.md || exit 1; put a/a.txt; {PROOF}; {COMPONENT}",
    "A2": "put b/b.txt",
    "A3": "put c.txt; put .tmp/proof/c.log",
    "S1": "put .tmp/security.md; echo '[wave-security] state=clear findings=0 approvals=0'",
    "E0": f"put reviews/eval.md; {EVAL}",
    "A8": f"put .tmp/integration.md; {INTEGRATION}",
    "A9": "put docs/plan.md; echo '[wave-doc-closure] state=closed paths=docs/plan.md'",
    "A0": f"cat a/a.txt b/b.txt .tmp/proof/c.log .tmp/security.md docs/* || exit 1; put reviews/cont-qa.md; {PASS}",
}
_PRELUDE = """\
echo "$GOALD_AGENT" >>"$SHARED/runs"
cat >"$SHARED/prompt-$GOALD_AGENT-$GOALD_ROUND"
put() { mkdir -p "$(dirname "$1")"; echo "${2:-by $GOALD_AGENT}" >"$1"; }
await() { until test -e "$SHARED/$1"; do sleep 0.02; done; }
if test -e "$SHARED/$GOALD_AGENT.sh"; then . "$SHARED/$GOALD_AGENT.sh"; else . "$SHARED/others.sh"; fi
"""


class Crew:
    """A repository, a wave file beside it, and a script for each agent, which a test may change between runs."""

    def __init__(self, host, text, files=None, **scripts):
        self.host = host
        if not host.project.exists():
            host.repo({".gitignore": ".tmp/\n", **(files or {})})
        self.write(text)
        self.script(**scripts)
        (host.shared / "agent.sh").write_text(_PRELUDE)

    def write(self, text, number=1):
        self.file = self.host.root / f"wave-{number}.md"
        self.file.write_text(text)

    def script(self, **scripts):
        for name, text in scripts.items():
            (self.host.shared / f"{name}.sh").write_text(text + "\n")

    @property
    def arguments(self):
        return "wave", "run", self.file, "--agent-cmd", 'sh "$SHARED/agent.sh"', "--writable", self.host.shared

    def run(self, *flags, **options):
        return self.host.json(*self.arguments, *flags, **options)

    def wave(self, *arguments, **options):
        return self.host.json("wave", *arguments, **options)

    def wait(self, name=WAVE, **options):
        return self.host.json("wait", name, **options)

    def go(self, name):
        (self.host.shared / name).touch()

    def until(self, condition, name=WAVE):
        """Waits for a status that meets the condition."""
        with self.host.client() as client:
            return wait_for(lambda: condition(view := client.call("status", goal=name)) and view)

    def runs(self):
        path = self.host.shared / "runs"
        return Counter(path.read_text().split() if path.exists() else ())

    def prompt(self, name, number):
        return (self.host.shared / f"prompt-{name}-{number}").read_text()

    def shared(self, name):
        """What an agent has written there, once it has."""
        path = self.host.shared / name
        return wait_for(lambda: path.exists() and path.read_text(), name)

    def files(self, branch=BRANCH):
        return set(git(self.host.project, "ls-tree", "-r", "--name-only", branch).split()) - {".gitignore"}

    def read(self, path, branch=BRANCH):
        return git(self.host.project, "show", f"{branch}:{path}")

    def signal(self, name):
        [path] = self.host.home.glob(f"signals/{WAVE}.*/{name}/signal.json")
        return json.loads(path.read_text())


def unmet(view):
    return [condition["id"] for condition in view["conditions"] if condition["status"] == "unmet"]


def member(view, name):
    return next(each for each in view["agents"] if each["id"] == name)
