"""Keep one comment on the pull request up to date. A failure here does not change the verdict."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gate import annotation

PAGE = 100
BAD_REPLY = ValueError, LookupError, TypeError, AttributeError


def api(path: str, method: str = "GET", body: str | None = None) -> Any:
    words = ["gh", "api", path, "--method", method, *(["--input", "-"] if body else [])]
    sent = json.dumps({"body": body}).encode()
    return json.loads(subprocess.run(words, input=sent, capture_output=True, check=True).stdout)


def own_login() -> str | None:
    """None for the job's token or an app's, which may not ask, and write as a bot."""
    with contextlib.suppress(subprocess.CalledProcessError, *BAD_REPLY):
        return str(api("user")["login"])
    return None


def update(number: int) -> None:
    name, login = os.environ["CLPERF_NAME"] or os.environ["GITHUB_JOB"], own_login()
    marker = f"<!-- clperf {quote(name)} -->"
    body = f"{marker}\n{Path(os.environ['CLPERF_SUMMARY']).read_text('utf-8')}"
    issues = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues"

    def is_ours(comment: dict[str, Any]) -> bool:
        user = comment.get("user") or {}  # a deleted account has none
        is_own = user.get("login") == login if login else user.get("type") == "Bot"
        return is_own and (comment.get("body") or "").startswith(marker)

    for page in itertools.count(1):
        comments = api(f"{issues}/{number}/comments?per_page={PAGE}&page={page}")
        if ours := next(filter(is_ours, comments), None):
            api(f"{issues}/comments/{ours['id']}", "PATCH", body)
            return
        if len(comments) < PAGE:
            api(f"{issues}/{number}/comments", "POST", body)
            return


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    try:
        if pull := event.get("pull_request"):
            update(pull["number"])
    except (OSError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        message = (
            f"No comment was written ({said}). That takes gh and `pull-requests: write`, which a "
            "pull request from a fork does not get. The verdict is in the job's summary."
        )
        print(annotation("notice", message, title="clperf"))
    except BAD_REPLY:
        message = "GitHub's reply could not be read, so the comment may be out of date."
        print(
            annotation("notice", f"{message} The verdict is in the job's summary.", title="clperf")
        )


if __name__ == "__main__":
    main()
