"""Keep one comment on the pull request up to date. A failure here does not change the verdict."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gate import annotation

PAGE = 100


def api(path: str, method: str = "GET", body: str | None = None) -> Any:
    words = ["gh", "api", f"repos/{os.environ['GITHUB_REPOSITORY']}/{path}", "--method", method]
    words += ["--input", "-"] if body else []
    sent = json.dumps({"body": body}).encode()
    return json.loads(subprocess.run(words, input=sent, capture_output=True, check=True).stdout)


def update(number: int) -> None:
    name = os.environ["CLPERF_NAME"] or os.environ["GITHUB_JOB"]
    marker = f"<!-- clperf {quote(name)} -->"
    body = f"{marker}\n{Path(os.environ['CLPERF_SUMMARY']).read_text('utf-8')}"
    for page in itertools.count(1):
        comments = api(f"issues/{number}/comments?per_page={PAGE}&page={page}")
        if ours := [each for each in comments if each["body"].startswith(marker)]:
            api(f"issues/comments/{ours[0]['id']}", "PATCH", body)
            return
        if len(comments) < PAGE:
            api(f"issues/{number}/comments", "POST", body)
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


if __name__ == "__main__":
    main()
