"""Derive from config.yml what Taskcluster reads before any of our code runs.

Run in the checkout: `python -m mtgraph.graph.deployment` updates .taskcluster.yml, and with
`--hook` it prints the hook that actions need.
"""

import argparse
import hashlib
import json
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from mtgraph.config.paths import GRAPH_ROOT
from mtgraph.graph import container

_SETTINGS = re.compile(
    r"(?P<indent> +)# From taskcluster/config\.yml.*?\n(?P<body>.*?) +# End", re.S
)
_ACTION_LEVEL = 3


def synchronized(template: str, config: dict[str, Any]) -> str:
    """The text of .taskcluster.yml, with the deployment's settings filled in."""
    alias = config["workers"]["aliases"]["cpu-standard"]
    names = {"trust-domain": config["trust-domain"], "alias": "cpu-standard"}
    pool = f"{alias['provisioner']}/{alias['worker-type']}"
    settings = {
        "trustDomain": config["trust-domain"],
        "pools": {f"level{level}": pool.format(level=level, **names) for level in (1, 3)},
        "osGroups": config["os-groups"],
        "container": container.prefix(config["pools"]["cpu"]["image"], gpu=False),
    }
    block = _SETTINGS.search(template)
    assert block, ".taskcluster.yml has lost the comments around its settings"
    body = textwrap.indent(yaml.safe_dump(settings, sort_keys=False), block["indent"])
    return template[: block.start("body")] + body + template[block.end("body") :]


def action_hook(template: str, config: dict[str, Any], repository: str) -> dict[str, Any]:
    """The hook that runs .taskcluster.yml for an action. Its id changes with that file."""
    digest = hashlib.sha256(template.encode()).hexdigest()[:10]
    context = {
        "tasks_for": "action",
        # Fixed here, so that whoever fires the hook cannot lend its scopes to other code.
        "repository": {"url": repository, "project": repository.rpartition("/")[2]},
        **{name: {"$eval": f"payload.decision.{name}"} for name in ("action", "push")},
        **{name: {"$eval": f"payload.user.{name}"} for name in ("input", "taskId")},
    }
    return {
        "hookGroupId": f"project-{config['trust-domain']}",
        "hookId": f"in-tree-action-{_ACTION_LEVEL}-generic/{digest}",
        "metadata": {
            "name": "mtgraph actions",
            "description": f"Runs the actions of {repository}",
            "owner": "mtgraph@example.org",
            "emailOnError": False,
        },
        "task": {"$let": context, "in": yaml.safe_load(template)["tasks"][0]},
        "triggerSchema": {"type": "object", "required": ["decision", "user"]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hook", metavar="REPOSITORY", help="https://github.com/OWNER/NAME")
    repository = parser.parse_args().hook
    config = yaml.safe_load((GRAPH_ROOT / "config.yml").read_text())
    path = Path(".taskcluster.yml")
    if not path.is_file():
        parser.error(f"there is no {path} here; run this in the checkout")
    if repository:
        print(json.dumps(action_hook(path.read_text(), config, repository.rstrip("/")), indent=2))
    else:
        path.write_text(synchronized(path.read_text(), config))


if __name__ == "__main__":
    main()
