"""A line is named in the file that the user edits, however the kernel's text is held there."""

import pytest

from pytest_clperf.git import git
from pytest_clperf.simulate import project

KERNEL = "kernel void k(global int *out) {\n  out[0] = 1;\n}\n"
HELPER = "int one(void) {\n  return 1;\n}\n"
COPY = """kernel void copy(global const float *in, global float *out) {
    int i = get_global_id(0);
    // Each work-item reads a column.
    float value = in[(i % 1024) * 2048 + i / 1024];
    if (value < 0) printf("negative\\n");
    out[i] = value * SCALE;
}
"""
JOINED = " ".join(COPY.replace("// Each work-item reads a column.", "").split())


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def track(root, files):
    write(root, files)
    git(root, "init")
    git(root, "add", *files)


def locate(root, text, words, path="source", macros=None):
    """Where the last `words` of `text` are, given as a compiler would give them."""
    number = text.count("\n", 0, text.rindex(words))
    expanded = text.split("\n")[number]
    for name, value in (macros or {}).items():
        expanded = expanded.replace(name, value)
    column = expanded.rindex(words) + 1
    found = project.locate(path, text, number + 1, column, root, expanded=expanded)
    if found:
        assert found[2] == (root / found[0]).read_text().split("\n")[found[1] - 1]
    return found and found[:2]


@pytest.mark.parametrize("copy", [KERNEL, f'auto text = R"(\n{KERNEL})";\n'])
def test_a_tracked_kernel_comes_before_its_copy(tmp_path, copy):
    track(tmp_path, {"src/k.cl": KERNEL})
    write(tmp_path, {"build/k.cl": copy})
    assert locate(tmp_path, KERNEL, "out[0]") == ("src/k.cl", 2)


def test_tracked_parts_come_before_the_file_that_joins_them(tmp_path):
    track(tmp_path, {"src/k.cl": KERNEL, "src/one.cl": HELPER})
    write(tmp_path, {"build/all.cl": HELPER + KERNEL})
    assert locate(tmp_path, HELPER + KERNEL, "return") == ("src/one.cl", 2)
    assert locate(tmp_path, HELPER + KERNEL, "out[0]") == ("src/k.cl", 2)


def test_a_large_build_folder_does_not_hide_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(project, "_MOST_FILES", 3)
    track(tmp_path, {"src/k.cl": KERNEL})
    write(tmp_path, {f"build/{number}.cl": "" for number in range(9)})
    assert locate(tmp_path, KERNEL, "out[0]") == ("src/k.cl", 2)


@pytest.mark.parametrize(
    ("tracked", "named"),
    [
        (["a/one.h"], "a/one.h"),
        (["a/one.h", "b/one.h"], "b/one.h"),
        (["README"], "b/one.h"),
    ],
)
def test_a_header_is_named_where_it_was_read_unless_that_is_a_copy(tmp_path, tracked, named):
    write(tmp_path, {"a/one.h": HELPER, "b/one.h": HELPER})
    track(tmp_path, dict.fromkeys(tracked, HELPER))
    assert locate(tmp_path, HELPER, "return", str(tmp_path / "b/one.h")) == (named, 2)


def test_a_kernel_that_is_not_yet_tracked_comes_before_the_one_it_was_made_from(tmp_path):
    track(tmp_path, {"old.cl": COPY})
    write(tmp_path, {"new.cl": (new := COPY.replace("* SCALE", "+ 1"))})
    assert locate(tmp_path, new, "in[") == ("new.cl", 4)


def literals(text, form):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return "".join(form % line for line in escaped.splitlines())


FILLED = COPY.replace("SCALE", "0.5f")
FORMS = {
    "a literal for each line": ("k.c", literals(COPY, '"%s\\n"\n'), COPY),
    "an array of literals": ("k.c", literals(COPY, '"%s\\n",\n'), COPY),
    "a sum of literals": ("K.java", literals(COPY, '"%s\\n" +\n'), COPY),
    "continued lines": ("k.c", literals(COPY, "%s\\n\\\n"), COPY),
    "a macro": ("k.hpp", f"TEXT({COPY});", JOINED),
    "a macro, and a line for each word": ("k.cpp", f"R({COPY})", JOINED.replace(" ", "\n")),
    "a string of Python": ("k.py", f'SOURCE = r"""{COPY}"""', "#define N 4\n" + COPY),
    "mako": ("k.mako", COPY.replace("float", "${real}").replace("1024", "${n}"), COPY),
    "jinja": ("k.cl.j2", COPY.replace("1024", "{{ rows }}"), COPY),
    "CMake": ("k.cl.in", COPY.replace("2048", "@PITCH@"), COPY),
    "format": ("k.py", COPY.replace("{", "{{").replace("}", "}}").replace("SCALE", "{s}"), FILLED),
    "per cent": ("k.py", COPY.replace("%", "%%").replace("2048", "%(pitch)d"), COPY),
}


@pytest.mark.parametrize(("file", "held", "built"), FORMS.values(), ids=FORMS)
def test_each_statement_is_found_in_its_line(tmp_path, file, held, built):
    track(
        tmp_path,
        {file: "first\nsecond\n" + held, "other.cl": COPY.replace("/ 1024", "/ 512")[:170]},
    )
    lines = {"get_global_id": 4, "in[": 6, "printf": 7, "out[": 8}
    assert {words: locate(tmp_path, built, words) for words in lines} == {
        words: (file, line) for words, line in lines.items()
    }


def test_a_template_comes_before_what_the_build_made_of_it(tmp_path):
    track(tmp_path, {"k.cl.in": COPY.replace("2048", "@PITCH@")})
    write(tmp_path, {"build/k.cl": COPY})
    assert locate(tmp_path, COPY, "out[") == ("k.cl.in", 6)


def test_a_column_counts_in_the_line_after_its_macros(tmp_path):
    track(tmp_path, {"k.h": f"TEXT({COPY})"})
    macros = {"1024": "(" + " + ".join(["128"] * 8) + ")"}
    assert locate(tmp_path, JOINED, "printf", macros=macros) == ("k.h", 5)
    assert project.locate("source", JOINED, 1, 0, tmp_path) is None


def test_of_two_kernels_with_the_same_lines_the_right_one_is_named(tmp_path):
    body = "x[i] += x[i + 1] * 2;\n" * 30
    both = "".join(f"kernel void {name}(global int *x, int i) {{\n{body}}}\n" for name in "ab")
    track(tmp_path, {"k.c": literals(both, '"%s\\n"\n') + "int main(void) {}"})
    found = [project.locate("source", both, line, 1, tmp_path) for line in (15, 16, 47, 48)]
    assert [place[1] for place in found] == [15, 16, 47, 48]


def test_a_kernel_from_elsewhere_is_not_laid_on_a_similar_one(tmp_path):
    track(tmp_path, {"k.cl": COPY})
    assert locate(tmp_path, COPY.replace("i / 1024", "(i >> 3)"), "in[") is None
    foreign = """kernel void axpy(global double *z, global double *y, double a, long n) {
        int i = get_global_id(0);
        for (; i < n; i += get_global_size(0)) z[i] += a * y[i]; }"""
    assert locate(tmp_path, foreign, "get_global_id") is None


def test_an_expression_that_a_library_puts_in_its_kernel_is_found(tmp_path):
    expression = "total[i] = weight * left[i] + right[i]"
    track(tmp_path, {"sums.py": f'add = ElementwiseKernel(\n  context,\n  "{expression}",\n)'})
    built = COPY.replace("out[i] = value * SCALE", expression)
    assert locate(tmp_path, built, "left[") == ("sums.py", 3)
