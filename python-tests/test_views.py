"""Library views, checked against what each program says its own containers hold."""

import re

import pytest

from harness import compile_program, execute, line_of

CONTAINERS, CORRUPT, COLLECTIONS = "views/containers.cpp", "views/corrupt.cpp", "views/collections.rs"
LIBRARIES = {
    "gcc": ("g++", "-std=c++20"),
    "clang-libc++": ("clang++-19", "-std=c++20", "-stdlib=libc++"),
    # clang only declares libstdc++'s string.
    "clang-libstdc++": ("clang++-19", "-std=c++20"),
    "gcc-old-abi-debug-mode": ("g++", "-std=c++20", "-D_GLIBCXX_USE_CXX11_ABI=0", "-D_GLIBCXX_DEBUG"),
}


def compiled(build, source, library="gcc"):
    compiler, *flags = LIBRARIES[library]
    return build(source, *flags, compiler=compiler)


def to_ready(source):
    return [f"break {source.split('/')[-1]}:{line_of(source, '// ready')}", "run"]


def wanted(text):
    return dict(re.findall(r"^want (.*?) => (.*)$", text, re.MULTILINE))


def printing(expressions):
    return [command for each in expressions for command in ("echo ---\\n", f"print {each}")]


def answers(out):
    return [re.sub(r"^\$\d+ = ", "", part.strip()) for part in out.text.split("---\n")[1:]]


def assert_agrees(wants, out):
    """In what a program wants, an ellipsis stands for any text."""
    wrong = [
        f"{expression}\n  want {want[:300]}\n  got  {got[:300]}"
        for (expression, want), got in zip(wants.items(), answers(out), strict=True)
        if not re.fullmatch(".*".join(map(re.escape, want.split("…"))), got)
    ]
    assert len(wants) > 50
    assert not wrong, "\n".join(wrong)


def check_on_a_core(scry, program, source, tmp_path):
    """A core cannot run anything, so this also shows that no view calls into the program."""
    wants = wanted(scry(program, *to_ready(source), "gcore core").text)
    assert_agrees(wants, scry(program, *printing(wants), flags=["-c", tmp_path / "core"]))


@pytest.mark.parametrize("library", LIBRARIES)
def test_cpp_views_agree_with_the_program(scry, build, library, tmp_path):
    check_on_a_core(scry, compiled(build, CONTAINERS, library), CONTAINERS, tmp_path)


def test_rust_views_agree_with_the_program(scry, build, tmp_path):
    program = build(COLLECTIONS)
    expressions = wanted(execute([program], tmp_path).text)
    out = scry(program, *to_ready(COLLECTIONS), *printing(expressions))
    assert_agrees(wanted(out.text), out)


@pytest.mark.parametrize("library", ["gcc", "clang-libc++"])
def test_a_miss_is_an_error_and_only_assignment_changes_anything(scry, build, library):
    misses = {
        "numbers[5]": "Index 5 is out of bounds: the length is 5.",
        "deque[-1]": "Index -1 is out of bounds: the length is 3000.",
        "empty.front()": "The std::vector is empty.",
        "no_list.back()": "The std::list is empty.",
        'ages["cy"]': 'The std::unordered_map has no key "cy".',
        "table[-51]": "The std::map has no key -51.",
        'caseless.count("A")': "only the program's own code can compare",
        "table.find(-51)->second": "The iterator is at the end.",
        "*nothing": "The std::optional is empty.",
        "std::get<0>(variant)": "holds another alternative",
        "unsized.size()": "-1",
    }
    changes = ["numbers[1] = 77", 'ages["bo"] += 1', "flags[1] = true"]
    program = compiled(build, CONTAINERS, library)
    out = scry(program, *to_ready(CONTAINERS), *printing([*misses, *changes]), "continue")
    for message, answer in zip(misses.values(), answers(out), strict=False):
        assert message in answer
    out.expect("^after: 77 46 3 1$")


def test_the_raw_form_and_the_element_limit(scry, build):
    commands = ["print/r numbers", "print/x set", "set print elements 2", "print table", "print list"]
    out = scry(compiled(build, CONTAINERS), *to_ready(CONTAINERS), *commands)
    assert "_M_start = 0x" in out.values[0]
    assert out.values[1:] == [
        "std::set with 3 elements = {0xfffffffe, 0x5, 0x9}",
        "std::map with 100000 elements = {[-50] = 0, [-49] = 11...}",
        'std::list with 3 elements = {"x", "y"...}',
    ]


@pytest.mark.parametrize("library", ["gcc", "clang-libc++"])
def test_corrupt_cpp_containers_say_so(scry, build, library):
    members = [
        "string",
        "vector",
        "bits",
        "deque",
        "list",
        "forward",
        "map",
        "hash",
        "shared",
        "optional",
        "variant",
    ]
    broken = [f"garbage->{member}" for member in members] + [
        "zeroed->list",
        "zeroed->map",
        "garbage->map.empty()",
    ]
    broken += ["damaged->forward", "damaged->list"]
    out = scry(compiled(build, CORRUPT, library), *to_ready(CORRUPT), *printing([*broken, "*noise"]))
    *blamed, noise = answers(out)
    for expression, answer in zip(broken, blamed, strict=True):
        assert "is uninitialised or corrupt" in answer, expression
    assert "= {0, 1, <error: " in blamed[-1]
    assert noise.startswith("{string = ")


def test_a_name_that_a_rust_type_lacks_gives_way_to_an_inlined_trait(scry, tmp_path):
    (tmp_path / "sized.rs").write_text(
        "trait Bytes { fn size(&self) -> usize; }\n"
        "impl Bytes for Vec<u32> { #[inline(always)] fn size(&self) -> usize { 4 * self.len() } }\n"
        "fn main() { let numbers = vec![7u32, 8];\n"
        "    std::process::exit(numbers.size() as i32); }\n"
    )
    compile_program(tmp_path / "sized.rs", tmp_path / "sized", [], None)
    out = scry(tmp_path / "sized", "break sized.rs:4", "run", "print numbers.size()", "print numbers.front()")
    assert out.expect("has no code for a method size").values == ["7"]


def test_corrupt_rust_containers_say_so(scry, build):
    out = scry(build(COLLECTIONS), *to_ready(COLLECTIONS), "print *broken")
    assert out.values[0].count("is uninitialised or corrupt") == 6


def test_a_string_that_clang_only_declares(scry, build):
    program = build("views/declared.cpp", compiler="clang++-19")
    out = scry(program, "break measure", "run", "print text", "print names", 'print names[0] == "x"')
    assert out.values[0].endswith('"described nowhere"')
    assert out.values[1].endswith('{"x", "y"}')
    assert out.values[2] == "true"
