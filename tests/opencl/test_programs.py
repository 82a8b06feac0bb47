import os
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf import BuildError
from pytest_clperf.opencl import programs, sources

KERNEL = '// café\n#include "value.h"\nkernel void put(global int *out) { *out = VALUE; }\n'
PUT = "\nkernel void put(global int *out) { *out = VALUE; }\n"
PLAIN = "kernel void put(global int *out) { *out = 7; }"


def result_of(cl_timer, program):
    out, host = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, np.int32)
    cl.Kernel(program, "put")(cl_timer.queue, (1,), None, out)
    cl.enqueue_copy(cl_timer.queue, host, out)
    return host[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_sources_build_as_people_save_them(cl_timer, tmp_path, encoding):
    folder = tmp_path / "mes kernels é"
    folder.mkdir()
    header = '#pragma once\n#include "value.h"\n/* é */ constant int VALUE = 7;\n'
    for name, text in (("noyau é.cl", '#include "value.h"\n' + KERNEL), ("value.h", header)):
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        program = cl_timer.build(folder / "noyau é.cl")
    assert result_of(cl_timer, program) == 7


@pytest.fixture
def build(cl_timer, tmp_path, monkeypatch):
    """Writes files, where "-> X" is a symbolic link, and builds src/main.cl from their folder."""

    def build(main, files=None, options=(), folder="my projét"):
        for name, text in {"src/main.cl": main + PUT, **(files or {})}.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("-> "):
                path.symlink_to(text[3:])
            else:
                path.write_text(text, "utf-8")
        monkeypatch.chdir(tmp_path / folder)
        return cl_timer.build(Path("src/main.cl"), options)

    return build


RIGHT, WRONG = "#define VALUE 7\n", "#define VALUE 1\n"
ONCE = "#pragma once\nconstant int VALUE = 7;\n"
STRING = "#define S(x) #x\n#define STRING(x) S(x)\n"
INCLUDES = {
    "beside before -I": ('#include "v.h"', {"src/v.h": RIGHT, "inc/v.h": WRONG}),
    "-I before beside for <>": ("#include <v.h>", {"src/v.h": WRONG, "inc/v.h": RIGHT}),
    "-I before the working directory": ("#include <v.h>", {"v.h": WRONG, "inc/v.h": RIGHT}),
    "-I first for another folder": (
        '#include "lib/a.h"',
        {"src/lib/a.h": '#include "v.h"', "src/v.h": WRONG, "inc/v.h": RIGHT},
    ),
    "beside as a last resort": ("#include <v.h>", {"src/v.h": RIGHT}),
    "from the working directory": ('#include "lib/v.h"', {"lib/v.h": RIGHT}),
    "up, with any ending": ('#include "../b c/v.tbl"', {"b c/v.tbl": RIGHT}),
    "up from -I": ("#include <../v>", {"inc/other.h": "", "v": RIGHT}),
    "down and up": ('#include "d/../v.h"', {"src/d/other.h": "", "src/v.h": RIGHT}),
    "odd spelling": ('/* a */ # /* b */ inc\\\nlude \\\n"v.h" // c', {"src/v.h": RIGHT}),
    "after a quote": ('constant char q = \'"\';\n#include "v.h"', {"src/v.h": RIGHT}),
    "inactive": (f'#if 0\n#include "v.h"\n#endif\n{RIGHT}', {"src/v.h": "#if 1"}),
    "named by a macro": ('#define H "../lib/v.h"\n#include H', {"lib/v.h": RIGHT}),
    "joined by macros": (
        f"{STRING}#define J(a, b) a##b\n#include STRING(../lib/J(tile_, 16).h)",
        {"lib/tile_16.h": RIGHT, "lib/tile_32.h": WRONG},
    ),
    "named in a later header": (
        '#include "name.h"\n#include "use.h"',
        {"src/name.h": "#define H <v.h>", "src/use.h": "#include H", "inc/v.h": RIGHT},
    ),
    "tested for": (f"#if __has_include(<v.h>)\n{RIGHT}#endif", {"inc/v.h": ""}),
    "next": ('#include "v.h"', {"src/v.h": "#include_next <v.h>", "inc/v.h": RIGHT}),
    "once, by two paths": ('#include "../inc/v.h"\n#include <v.h>', {"inc/v.h": ONCE}),
    "once, by a link": (
        '#include "w.h"\n#include <v.h>',
        {"inc/v.h": ONCE, "src/w.h": "-> ../inc/v.h"},
    ),
    "up from a linked folder": (
        '#include "d/a.h"',
        {"x/y/a.h": '#include "../v.h"', "x/v.h": RIGHT, "src/v.h": WRONG, "src/d": "-> ../x/y"},
    ),
    "beside a linked file": (
        '#include "a.h"',
        {"x/a.h": '#include "v.h"', "x/v.h": WRONG, "src/v.h": RIGHT, "src/a.h": "-> ../x/a.h"},
    ),
    "a loop of links": ('#define H "d/v.h"\n#include H', {"src/v.h": RIGHT, "src/d": "-> ."}),
    "itself": (
        f'#ifdef AGAIN\n{RIGHT}#define put unused\n#else\n#define AGAIN\n#include "main.cl"\n'
        "#undef put\n#endif",
        {},
    ),
    "ends in a backslash": (f'#include "a.h"\n{RIGHT}', {"src/a.h": "// C:\\"}),
    "__LINE__": ('#include "a.h"\n\n\n\n\n\nenum { VALUE = __LINE__ };', {"src/a.h": "\n" * 30}),
    "__FILE__": ("#define VALUE (__FILE__[sizeof(__FILE__) - 8] == 'm' ? 7 : 1)", {}),
}


@pytest.mark.parametrize("case", INCLUDES)
def test_the_compilers_rules_for_includes_hold(cl_timer, build, case):
    assert result_of(cl_timer, build(*INCLUDES[case], "-I inc")) == 7


@pytest.mark.parametrize(
    "options",
    [
        '-I "a é" -DA=3 -D B=4',
        "-I'a é' '-DA=1 + 2' -DB=\"2 + 2\"",
        ["-I", Path("a é"), "-D", "A=3", "-DB=2 + 2"],
        ["-Ia é", "-D A=3", '-DB="2 + 2"'],
        ['-I "a é" -DA="5 -VALUE_2" -DVALUE_2=2 -DB=4'],
        ["-I absent -I a é/ -DA=3 -DB='2 + 2'"],
        ["-Ia é", "-DA=1 + 1", "-DA=3", "-DB=4"],
    ],
    ids=str,
)
def test_options_may_be_spelt_in_any_way(cl_timer, build, options):
    files = {"a é/v.h": "#define VALUE (A + B)", "src/a.h": ""}
    main = '#include "../a é/../src/a.h"\n#include <v.h>'
    assert result_of(cl_timer, build(main, files, options)) == 7


@pytest.mark.parametrize("option", ["-include v.h", r"-DH=\"v.h\"", "-DH=<v.h>"])
def test_an_option_may_name_the_header(cl_timer, build, option):
    program = build("#ifdef H\n#include H\n#endif", {"inc/v.h": RIGHT}, ["-Iinc", option])
    assert result_of(cl_timer, program) == 7


def test_saved_options_leave_out_folders_and_nothing_else():
    words = programs.split_options(["-I /a b -DX=1", "-I", "c", "-D", "Y", "-include /d/e.h -w"])
    assert programs.without_folders(words) == "-DX=1 -D Y -w -include e.h"


def test_the_clock_is_switched_on_when_only_a_header_includes_it(cl_timer, build):
    files = {"src/a.h": "#include <clperf_clock.h>\n#define VALUE CLPERF_HAS_CLOCK"}
    assert result_of(cl_timer, build('#include "a.h"', files)) == cl_timer.has_kernel_clock


@pytest.mark.parametrize("main", ["#include <v.h>", f"{STRING}#include STRING(N.h)"])
def test_an_edited_header_is_never_served_from_a_cache(cl_timer, build, main):
    for value in (1, 2, 1):
        program = build(main, {"inc/v.h": f"#define VALUE {value}"}, "-I inc -DN=v")
        assert result_of(cl_timer, program) == value


def test_another_checkout_gives_the_driver_the_same_input(cl_timer, build):
    files = {"inc/v.h": '#include "../w.h"', "w.h": RIGHT}
    first, second = (build("#include <v.h>", files, "-I inc", name) for name in ("a", "b/c d"))
    assert first.binaries == second.binaries


def test_source_text_finds_headers_and_can_be_built_again_later(cl_timer, tmp_path):
    (tmp_path / "value.h").write_text(RIGHT)
    program = cl_timer.build(KERNEL, ["-I", tmp_path])
    if not program.source:
        pytest.skip("pyopencl loaded a cached binary")
    (tmp_path / "value.h").unlink()
    options = program.get_build_info(cl_timer.device, cl.program_build_info.OPTIONS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        again = cl.Program(cl_timer.context, program.source).build(options)
    assert result_of(cl_timer, again) == 7


def test_an_error_in_source_text_names_its_line(cl_timer):
    for first in ("", "#include <clperf_clock.h>"):
        with pytest.raises(BuildError, match=r"\ssource:2:.*nope"):
            cl_timer.build(f"{first}\nconstant int x = nope;")


def test_only_files_that_a_macro_could_name_are_read(cl_timer, tmp_path):
    for name in ("v.h", "other.h", "data/v.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(RIGHT)
    read, source = [], '#define H "v.h"\n#include H' + PUT
    programs.build(cl_timer.context, cl_timer.device, source, [f"-I{tmp_path}"], read.append)
    assert read == [tmp_path / "v.h"]


def test_sources_leave_the_cache_after_a_month_without_use(tmp_path, monkeypatch):
    monkeypatch.setattr(sources.platformdirs, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(sources, "_PLAIN_PATH", re.compile(".*"))
    (folder := tmp_path / "sources").mkdir()
    (folder / "headers").mkdir()
    for name in ("old.recipe", "new.recipe"):
        (folder / name).touch()
    for name in ("headers", "old.recipe"):
        os.utime(folder / name, (0, 0))
    assert [file.name for file in sources.cache_folder.__wrapped__().iterdir()] == ["new.recipe"]


def test_a_cache_folder_with_a_space_is_not_used(cl_timer, build, tmp_path, monkeypatch):
    monkeypatch.setattr(sources.platformdirs, "user_cache_path", lambda _: tmp_path / "a b")
    monkeypatch.setattr(sources, "cache_folder", sources.cache_folder.__wrapped__)
    assert result_of(cl_timer, build("#include <v.h>", {"inc/v.h": RIGHT}, "-Iinc")) == 7
    assert not (tmp_path / "a b").exists()


@pytest.mark.parametrize(
    ("main", "place"),
    [
        ("\nconstant int x = nope;", "src/main.cl:2:"),
        ('#if 0\n#include "a.h"\n#endif\nconstant int x = nope;', "src/main.cl:4:"),
        ('#include "a.h"', "my projét/src/a.h:3:"),
        ("#include <b.h>", "my projét/i n/b.h:1:"),
    ],
)
def test_an_error_names_the_users_file_and_line(build, tmp_path, monkeypatch, main, place):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    files = {"src/a.h": "\n\nconstant int x = nope;", "i n/b.h": "constant int x = nope;"}
    with pytest.raises(BuildError, match=f"(?s)cannot build src/main.cl.*{place}.*nope"):
        build(f"{main}\n{RIGHT}", files, ["-I", "i n"])
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [("-I", "needs a value"), ("-DA='b", "cannot split"), ("-include no.h", "names no file")],
)
def test_bad_options_are_explained(cl_timer, options, message):
    with pytest.raises(BuildError, match=message):
        cl_timer.build(PLAIN, options)


@pytest.mark.parametrize("ending", [".bin", ".aocx", ".xclbin"])
def test_a_device_binary_loads(cl_timer, tmp_path, ending):
    path = tmp_path / f"put{ending}"
    path.write_bytes(cl_timer.build(PLAIN).binaries[0])
    assert result_of(cl_timer, cl_timer.build(path)) == 7


def test_what_cannot_be_built_is_explained(cl_timer, tmp_path):
    (tmp_path / "other.xclbin").write_bytes(b"xclbin2\0 for some other card")
    for source, message in (
        (tmp_path / "other.xclbin", "is not a binary that"),
        (tmp_path / "absent.cl", "cannot read"),
        ("kernels/matmul.cl", "pass Path"),
        (b"bytes", "takes a str of source or a Path"),
    ):
        with pytest.raises(BuildError, match=message):
            cl_timer.build(source)
