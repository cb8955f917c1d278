"""Programs with a PDB, run under Wine: against the same programs with DWARF, and in Microsoft's own forms."""

import re
import struct
from pathlib import Path

import pytest

import pe_images
from answers import check
from harness import PROGRAMS, Transcript, execute, line_of, require
from wine import ON_WINE, compile_windows

pytestmark = ON_WINE
GONE = "<optimized out>"
MINGW = Path("/usr/x86_64-w64-mingw32/lib")


def stops(wine, source, level, function, count, dwarf):
    """At each of a function's first calls: each frame's function and line, and its variables by name."""
    # With variables zeroed, what is read before its first assignment is the same in both programs.
    program = wine.build(f"codeview/{source}", level, "-ftrivial-auto-var-init=zero", dwarf=dwarf)
    out = wine.debug(
        program, f"break {function}", *["continue", "echo @@@\\n", "bt -full", "echo ###\\n"] * count
    )
    frames = []
    for backtrace in re.findall(r"^@@@\n(.*?)^###", re.sub(r"0x[0-9a-f]{5,}", "ADDR", out.text), re.M | re.S):
        pattern = r"^#\d+ +(?:ADDR in )?(.*?) \((.*)\) at .*/(.*)\n((?:        .*\n)*)"
        for name, arguments, line, variables in re.findall(pattern, backtrace, re.M):
            pairs = re.findall(r"(\w+)=(.*?)(?:, (?=\w+=)|$)", arguments) + re.findall(
                r"(\w+) = (.*)", variables
            )
            values = {}
            for variable, value in pairs:
                values.setdefault(variable, value)
            # Only CodeView numbers lambdas.
            frames.append(((re.sub(r"lambda\d+", "lambda", name), line), values))
    return frames


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("source", "function", "count"),
    [("records.c", "stop_here", 7), ("classes.cpp", "stop_here", 5), ("containers.cpp", "keep", 1)],
)
def test_frames_and_values_are_those_of_dwarf(wine, source, function, count, level):
    theirs, ours = (stops(wine, source, level, function, count, dwarf) for dwarf in (True, False))
    assert [place for place, _ in ours] == [place for place, _ in theirs]
    compared = 0
    for (place, values), (_, expected) in zip(ours, theirs, strict=True):
        assert values.keys() == expected.keys(), place
        for name, value in values.items():
            # Each format can describe some optimised values that the other cannot.
            if level == "-O0" or GONE not in value + expected[name]:
                assert value == expected[name], (place, name)
                compared += 1
    assert compared >= (15 if level == "-O0" else 5)


def at_marker(source, marker):
    return [f"break {Path(source).name}:{line_of(source, marker)}", "continue"]


def check_live(wine, program, setup, table):
    __tracebackhide__ = True

    def debug(*words):
        return Transcript(re.sub(r"\[Inferior .* detached\]\n", "", wine.debug(*words).text))

    check(debug, program, setup, table)


def test_c_scopes_statics_and_thread_locals(wine):
    table = {
        "sum": "108",
        "calls": "101",
        "visits": "11",
        "limits": "{left = 2, right = 9}",
        "bits": "{low = 5, middle = -7, wide = 549755813888}",
        "head.next->second": r"1 '\001'",
        "head.corners[1]": "{x = 7, y = 8}",
        "&grid[1]": "(int (*)[3]) ADDR <grid+12>",
        "shade": "BLUE",
        "(count_t) -1": str(2**64 - 1),
        "opaque": "(struct hidden *) 0x0",
        "handler": "(int (*)(int)) ADDR <aligned>",
    }
    program = wine.build("codeview/records.c", "-O0", "-ftrivial-auto-var-init=zero", dwarf=False)
    check_live(wine, program, at_marker("codeview/records.c", "in loop"), table)


@pytest.mark.parametrize("abi", ["Microsoft", "MinGW"])
def test_classes_have_their_dynamic_types_and_virtual_functions(wine, abi, tmp_path):
    source = "codeview/classes.cpp"
    if abi == "MinGW":
        program = wine.build(source, "-O0", "-ftrivial-auto-var-init=zero", dwarf=False)
    else:
        program = tmp_path / "classes.exe"
        options = ["--target=x86_64-pc-windows-msvc", "-g", "-fno-rtti", "-fno-exceptions", "-nostdlib"]
        link = ["-fuse-ld=lld", "-Wl,/entry:main,/subsystem:console", "-o", program]
        assert execute([require("clang++-19"), *options, PROGRAMS / source, *link], tmp_path).status == 0
    in_overrider = {"lives + tag + legs": "112", "collar": "{letter = 99 'c', diet = zoo::Diet::Meat}"}
    check_live(wine, program, at_marker(source, "in id"), in_overrider)
    table = {
        "animal": "(zoo::Cat &) @ADDR: {<zoo::Animal> = {…static kingdom = 9}, <zoo::Tagged> = {…age = 6}",
        "*tagged": "(zoo::Cat) {…lives = 9…}",
        "*bird": "(zoo::Duck) {…fins = 2}…wings = 3}, feathers = 1000}",
        "*flyer": "(zoo::Duck) {…feathers = 1000}",
        "flyer->legs": "4",
        "bird->sound() + animal.weight()": "1010",
        "flyer->sound()": "1000",
        "tagged->id()": "15",
        "((zoo::Cat *) &animal)->id()": "15",
        # clang records no using-directives, so a type needs no namespace where only one has it.
        "((Cat *) &animal)->age + Cat::count() - sink + (int) Diet::Meat": "208",
        "keepers": 'No symbol "keepers" in current context.…',
        '((zoo::Cat *) &animal)->feed("a") - zoo::Cat::count()': "95",
        "zoo::secret + zoo::limit + sizeof(zoo::Cat::Age)": "91",
        "animal.*member": "4",
        "size": "zoo::Large",
        "add": "{note = @ADDR: {page = 10}}",
    }
    check_live(wine, program, at_marker(source, "in visit"), table)


@pytest.fixture(scope="module")
def microsoft(wine):
    program = wine.build("codeview/microsoft.s", "-g0")
    pdb = program.with_suffix(".pdb")
    contents = pdb.read_bytes()
    # S_DEFRANGE, S_TRAMPOLINE and S_SEPCODE, whose stand-ins differ in length.
    for length, kind in [(14, 0x113F), (18, 0x112C), (30, 0x1132)]:
        stand_in = struct.pack("<HH", length, 0x1105)
        assert contents.count(stand_in) == 1
        contents = contents.replace(stand_in, struct.pack("<HH", length, kind))
    pdb.write_bytes(contents)
    return program


def test_variables_as_microsofts_compiler_records_them(wine, microsoft):
    plain = ["break plain", "continue", "next", "info locals"]
    fast = [
        r"break C:\WORK\src\microsoft.c:51",
        "continue",
        "info locals",
        "next",
        "info args",
        "info locals",
    ]
    wine.debug(microsoft, *plain, *fast).expect(
        r"plain \(width=3, height=4\) at C:/Work/Src/Microsoft\.c:21$",
        r"^on_stack = 70\nbelow_base = 71\nin_register = 72\nfixed = -9$",
        r"fast \(left=5, right=6\) at .*:51$",
        r"^always = 80\nmoved = 82\nhigh = 65 'A'\ntrio = \{x = 81, y = <optimized out>, z = 82\}$",
        r"^computed = <.*only Microsoft's debugger",
        r"^left = <optimized out>\nright = 6\nalways = 80\nmoved = 83$",
        r"^trio = \{x = 81, y = <optimized out>, z = <optimized out>\}$",
    ).reject("warning", "borrowed")


def test_inlined_code_may_be_scattered(wine, microsoft):
    breaks = [f"break microsoft.c:{line}" for line in (61, 63, 64)]
    wine.debug(microsoft, *breaks, *["continue", "bt 2"] * 3).expect(
        *[rf"^#0 +inlined \(\) at .*:{line}\n#1 .*fast \(.*\) at .*:53$" for line in (61, 63, 64)]
    )


def test_steps_pass_thunks_and_honour_the_markers(wine, microsoft):
    steps = [command for _ in range(11) for command in ("step", "echo @", "frame")]
    out = wine.debug(microsoft, "break microsoft.c:11", "continue", "x/i $pc + 10", *steps).expect(
        "<plain@ilt>"
    )
    assert re.findall(r"^@#0 +(\w+) .*:(\d+)$", out.text, re.M) == [
        *[("plain", "21"), ("plain", "22"), ("main", "12")],
        # Through the function that is always stepped into, and back out through it.
        *[("target", "40"), ("main", "13")],
        # Over the function and the call that are never stepped into.
        *[("main", "14"), ("target", "40"), ("main", "15")],
        *[("fast", "50"), ("fast", "51"), ("fast", "52")],
    ]


def test_windows_sources_are_found_by_substitution(scry, microsoft, tmp_path):
    (tmp_path / "moved/SRC").mkdir(parents=True)
    (tmp_path / "moved/SRC/microsoft.c").write_text("".join(f"text {number}\r\n" for number in range(1, 70)))
    commands = [
        rf"set substitute-path c:\work {tmp_path}/moved",
        "list plain",
        f"break {tmp_path}/moved/SRC/microsoft.c:22",
    ]
    scry(microsoft, *commands).expect(r"^21\ttext 21$", r"^Breakpoint 1 at .*line 22\.$")


def build_rust(source, directory):
    """mingw-w64's libraries stand in for Microsoft's, which does for a program that never unwinds."""
    for library in ("kernel32", "ntdll", "userenv", "ws2_32", "dbghelp", "advapi32", "msvcrt"):
        (directory / f"{library}.lib").symlink_to(require(MINGW / f"lib{library}.a"))
    libgcc = execute(
        [require("clang-19"), "--target=x86_64-w64-mingw32", "-print-libgcc-file-name"], directory
    )
    link = [
        "-lldmingw",
        f"/libpath:{MINGW}",
        libgcc.text.strip(),
        *(MINGW / name for name in ("crt2.o", "libmingw32.a", "libmingwex.a")),
    ]
    unused = ["_fltused", "__CxxFrameHandler3", "??_7type_info@@6B@"]
    link += ["/alternatename:__chkstk=___chkstk_ms", *(f"/alternatename:{name}=main" for name in unused)]
    link += ["/alternatename:__image_base__=__ImageBase"]
    return pe_images.build_rust(source, directory, link, "-L.")


def test_rust_values(wine, tmp_path):
    source, point = "values/kinds.rs", "kinds::shapes::Point {x: 3, y: -4}"
    table = {
        "reference": f"&{point}",
        "object": point,
        "(empty, circle)": "(kinds::shapes::Shape::Empty, kinds::shapes::Shape::Circle(6))",
        "rectangle": f"kinds::shapes::Shape::Rectangle {{corner: {point}, wide: true}}",
        "level": "kinds::Level::High",
        "tuple": "(1, (2.5, 233 'é'), ())",
        "(array, slice, text)": r'([10, 20, 30, 40], [20, 30], "héllo\n")',
        "(some, none, nested)": "(Some(5), None, Some(None))",
        "niche": f"Some(&{point})",
        "(failure, certain, maybe)": '(Err("bad"), Ok(3), Some("s"))',
        "huge": str(2**128 - 1),
        "shadowed": "2",
        "packet": "kinds::Packet<[u8]> {id: 1, body: [4, 5, 6]}",
        "closure": "kinds::main::{closure_env#0} {captured: 30}",
        "boxed.y + shapes::SIDES as i32": "13",
        "some == Some(5) && circle != Shape::Circle(7)": "true",
        "whatis slice": "&[i16]",
    }
    program = build_rust(source, tmp_path)
    check_live(wine, program, at_marker(source, "// here"), table)
    wine.debug(program, "break Point::offer", "continue", "continue", "break Point::area").expect(
        r"offer \(self=.*, bid=Some\(1\)\)", r"Point::area\. \(2 locations\)"
    )


def test_rust_views_agree_with_the_program(wine, tmp_path):
    source = "views/collections.rs"
    program = build_rust(source, tmp_path)
    compile_windows("codeview/bcryptprimitives.c", tmp_path / "bcryptprimitives.dll", "-shared")
    wanted = dict(re.findall(r"^want (.*?) => (.*?)\r?$", wine.run(program).text, re.M))
    assert len(wanted) > 50
    check_live(wine, program, at_marker(source, "// ready"), wanted)
