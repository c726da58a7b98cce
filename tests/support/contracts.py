"""Small goal/v1 files."""

import json


def command(criterion_id, run):
    return {"id": criterion_id, "statement": f"{criterion_id} holds", "check": {"kind": "command", "run": run}}


def write_contract(folder, criteria, name=None, **keys):
    """JSON is YAML too."""
    contract = {"schema": "goal/v1", "id": "g", "title": "A goal", "intent": "do it", "outcome": "It is done"}
    contract |= {"non_goals": ["Anything else"], "criteria": criteria, **keys}
    path = folder / (name or f"{contract['id']}.yaml")
    path.write_text(json.dumps(contract, indent=1))
    return path
