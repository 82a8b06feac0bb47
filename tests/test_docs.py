"""Every Python example in the manual runs, and every link and flag in it exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(page):
    return re.findall(
        r"^```python\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.M | re.S
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_a_pages_examples_run_as_one_file(project, page):
    hooks = [block for block in examples(page) if block.startswith("# conftest.py")]
    project.write("conftest.py", "\n".join(hooks))
    project.write("test_page.py", "\n".join(b for b in examples(page) if b not in hooks))
    strictly = "-W", "error", "-W", "ignore::pyopencl.CompilerWarning"
    assert project.run(*strictly).expect(0).counts["passed"] >= 1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in (*PAGES.values(), ROOT / "CHANGELOG.md"):
        links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8"))
        for file, anchor in links:
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"
    readme = PAGES["README.md"].read_text(encoding="utf-8")
    assert [page for page in PAGES if f"docs/{page}" not in readme] == ["README.md"]


def test_the_manual_and_the_help_name_the_same_flags(project):
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES.values())
    flag = r"--cl-[a-z]+(?:-[a-z]+)*"
    declared = re.findall(rf"^  ({flag})", project.run("--help").raw, re.M)
    assert set(re.findall(flag, manual)) == set(declared)
