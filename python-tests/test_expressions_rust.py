"""Rust's own types, paths, operators and methods."""

from answers import check, reported, run_to
from harness import execute, line_of

SOURCE, LOOKALIKES = "values/kinds.rs", "values/lookalikes.rs"
POINT = "kinds::shapes::Point {x: 3, y: -4}"


def test_values(scry, build):
    table = {
        "other": POINT,
        "reference": f"&{POINT}",
        "raw": "(*const kinds::shapes::Point) ADDR",
        "boxed": "…kinds::shapes::Point {x: 8, y: 9}…",
        "object": f"…{POINT}",
        "empty": "kinds::shapes::Shape::Empty",
        "circle": "kinds::shapes::Shape::Circle(6)",
        "rectangle": f"kinds::shapes::Shape::Rectangle {{corner: {POINT}, wide: true}}",
        "level": "kinds::Level::High",
        "marker": "kinds::Marker",
        "meters": "kinds::Meters(0.1)",
        "tuple": "(1, (2.5, 233 'é'), ())",
        "array": "[10, 20, 30, 40]",
        "slice": "[20, 30]",
        "text": r'"héllo\n"',
        "some": "Some(5)",
        "none": "None",
        "niche": f"Some(&{POINT})",
        "nested": "Some(None)",
        "failure": 'Err("bad")',
        "certain": "Ok(3)",
        "huge": str(2**128 - 1),
        "shadowed": "2",
        "packet": "kinds::Packet<[u8]> {id: 1, body: [4, 5, 6]}",
        "item": "fn(u64) -> u64",
        "closure": "kinds::main::{closure_env#0} {captured: 30}",
        "whatis slice": "&[i16]",
        "whatis array": "[i16; 4]",
        "ptype Point": "struct kinds::shapes::Point {\n  x: i32,\n  y: i32,\n}",
        "ptype circle": "enum kinds::shapes::Shape {\n  Empty,\n  Circle(u32),\n  Rectangle{corner: …},\n}",
    }
    check(scry, build(SOURCE), run_to(SOURCE), table)


def test_expressions(scry, build):
    table = {
        "reference.x + boxed.y + (*raw).y + object.x": "11",
        "tuple.1.0 * 2.0": "5",
        "meters.0 == 0.1": "true",
        "array[3] + slice[0]": "60",
        "slice[2]": "Index 2 is out of bounds: the length is 2.",
        "array[1..]": "[20, 30, 40]",
        "&slice[..=0]": "[20]",
        "text[..1]": '"h"',
        "array[2..9]": "The range 2..9 is out of bounds: the length is 4.",
        "slice.len() + text.len() + array.len()": "13",
        "circle.0 + some.0": "11",
        "rectangle.corner.y": "-4",
        "none.0": "The value is the variant None, which has no field 0.",
        "some == Some(5) && none == None && nested != None": "true",
        "circle == Shape::Circle(7)": "false",
        'failure == Err("bad")': "true",
        "level == Level::High": "true",
        "level as i32 + 1": "8",
        "*reference == Point { x: 3, y: -4 }": "true",
        "slice == [20, 30]": "true",
        r'text == "héllo\n" && text != "h"': "true",
        "some.is_some() && none.is_none()": "true",
        "shapes::SIDES + crate::shapes::SIDES + self::shapes::SIDES": "12",
        "!byte": "55",
        "byte << 1": "144",
        "byte + byte": "The operator + overflows `u8'.…",
        "-i8::MAX - 2": "The operator - overflows `i8'.…",
        "1 << 40": "The shift count is out of range for `i32'.",
        "byte > -1i8 && byte as u32 * 2 == 400": "true",
        "byte = 300": "The value does not fit in `u8'.",
        "packet.body[2] + r#type": "10",
        'maybe == Some("s") && maybe != Some("t")': "true",
        "i8::MIN + u8::MAX": "127",
        "Some(1)": "The type of Some is not known here…",
        "1 + 2 & 6 == 2": "true",
        "-1.5 as u8 + 300 as u8": "44",
        "0xff_u8 as i8": "-1",
        "b'a'": "97",
        "(1, 'x')": "(1, 120 'x')",
        "[7u8; 3]": "[7, 7, 7]",
        "*(raw as *const i32)": "3",
        "*(int *) raw": "3",
        "sizeof(Point)": "8",
        "some = None": "None",
        "circle = Shape::Rectangle { wide: false, corner: other }": f"…{POINT}, wide: false}}",
        "other.z": "There is no member named z.",
    }
    check(scry, build(SOURCE), run_to(SOURCE), table)


def test_calls(scry, build):
    table = {
        "double(21)": "42",
        "width(&owned)": "5",
        'width("four")': "4",
        "reference.sum() + boxed.sum()": "16",
        "other.twice() + object.twice()": "-48",
        "other.area()": "Cannot resolve function area: several overloads fit…",
        "Area::area(&other) + Plot::area(&other)": "988",
        "Point::new(1, 2)": "kinds::shapes::Point {x: 1, y: 2}",
        "closure(5)": "Cannot perform a call on…",
        "point.shift(10)": "…",
        "point.x": "14",
        "other.perimeter()": "The program has no code for a method perimeter…",
    }
    check(scry, build(SOURCE), run_to(SOURCE), table)


def test_a_condition_may_guard_a_variant_s_field(scry, build):
    place = f"kinds.rs:{line_of(SOURCE, '// offer')}"
    out = scry(
        build(SOURCE), f"break {place} if bid.is_some() && bid.0 == 3", "run", "print Self::new(1, 2).y"
    )
    out.expect(r"^Breakpoint 1, .*bid=Some\(3\)\)", r"^\$1 = 2$").reject("Error")


def test_what_only_looks_like_a_clone_a_position_or_a_copy(scry, build):
    two_owners = "Two values of type `…' would own the same thing, and both drop it."
    table = {
        "grain.mass()": "42",
        "inlined.id()": "The method id of `lookalikes::Inlined' was inlined…",
        "set.get(&10)": "10",
        "set.get(&1)": "The …BTreeSet has no key …1.",
        "first = second": two_owners,
        "maybe = Some(second)": two_owners,
        "maybe = None": "None",
        "handle = spare": two_owners,
        "close(handle)": "The call would move a `lookalikes::Handle' that the program still owns.",
        "close_any(Some(handle))": "The call would move a `…' that the program still owns.",
        "small = 300u8": "The value does not fit in `u8'.",
        "128i8": "The value does not fit in `i8'.",
        "-128i8": "-128",
        "wide = -1": "The value does not fit in `u128'.",
        "least / -1": "The operator / overflows `i32'.…",
        "least / 2": str(-(2**30)),
        "least / 0": "Division by zero",
    }
    check(scry, build(LOOKALIKES), run_to(LOOKALIKES), table)


def test_methods_references_and_fields_mean_what_they_do_to_rustc(scry, build, tmp_path):
    program = build(LOOKALIKES)
    table = dict(reported(execute([program], tmp_path)))
    assert len(table) > 40
    check(scry, program, run_to(LOOKALIKES), table)


def test_structures_that_end_in_a_trait_object_or_a_slice(scry, build):
    table = {
        "cell": "Rc(strong=1, weak=0) = RefCell = lookalikes::Node {value: 7, ptr: 8}",
        "mutex": "Arc(strong=1, weak=0) = Mutex(locked) = 5",
        "aligned": "RefCell(borrow=1) = lookalikes::Aligned(9)",
        "borrowed": "Ref = lookalikes::Aligned(9)",
        "locked": "MutexGuard = 5",
        "tailed": "…Tailed<u32>> {head: 1, tail: lookalikes::Tailed<u32> {head: 2, tail: 77}}",
        "packed.tail": "`lookalikes::Packed<dyn …>' may be packed, so the place of its last field…",
        "nested": "…{head: 1, tail: lookalikes::Tailed<[i16]> {head: 2, tail: [3, 4]}}",
        "row": "Rc(strong=1, weak=0) = RefCell = [4, 5]",
        "path": 'Arc(strong=1, weak=0) = "/p"',
        "os": 'Rc(strong=1, weak=0) = "os"',
        "c_text": 'Arc(strong=1, weak=0) = "see"',
        "cell.value = 9": "9",
        "*cell": "RefCell = lookalikes::Node {value: 9, ptr: 8}",
        "shared.phantom": "core::marker::PhantomData<…>",
        "guard.borrow": "core::cell::BorrowRef {…}",
    }
    check(scry, build(LOOKALIKES), run_to(LOOKALIKES), table)


def test_a_value_of_another_type_is_refused(scry, build):
    def mismatch(wanted, given):
        return f"Mismatched types: expected `{wanted}', found `{given}'."

    too_large = "The value does not fit in `u8'."
    table = {
        "read(&least)": mismatch("&i64", "&i32"),
        "read(5)": mismatch("&i64", "i32"),
        "read_any(Some(&least))": mismatch("&i64", "&i32"),
        "five_ref = &small": mismatch("&i64", "&u8"),
        "one_box = &five": mismatch("alloc::boxed::Box<i64…>", "&i64"),
        "five = five_ref": mismatch("i64", "&i64"),
        "width(bytes[..])": mismatch("&str", "&[u8]"),
        "id_of(&five)": "The program has no vtable for <i64 as lookalikes::Named>.",
        "signal == Light::Green": "Cannot compare `lookalikes::TrafficLight' with `lookalikes::Light'.",
        "[signal].contains(&light)": "Cannot compare `lookalikes::TrafficLight' with `lookalikes::Light'.",
        "signal = Light::Red": mismatch("lookalikes::TrafficLight", "lookalikes::Light"),
        "job = Line::Idle": mismatch("lookalikes::Job", "lookalikes::Line"),
        "job == Line::Idle": "Cannot compare `lookalikes::Job' with `lookalikes::Line'.",
        "signal = 2": "2 is not a value of `lookalikes::TrafficLight'.",
        "flag = 2": "2 is not a value of `bool'.",
        "letter = 0xd800": "55296 is not a value of `char'.",
        "option = Some(300)": too_large,
        "pair = (256, 1)": too_large,
        "byte(300)": too_large,
        "byte(least)": too_large,
        "job = Job::Busy(-1)": "The value does not fit in `u64'.",
        "bytes[1] = 2.7": mismatch("u8", "f64"),
        "255u8 + 1": "The operator + overflows `u8'.…",
        "5u32 - 6": "The operator - overflows `u32'.…",
        "(option, pair, bytes[1], signal)": "(Some(1), (1, 2), 2, lookalikes::TrafficLight::Red)",
        "signal = TrafficLight::Green": "lookalikes::TrafficLight::Green",
        "pair = (255, -128)": "(255, -128)",
    }
    check(scry, build(LOOKALIKES), run_to(LOOKALIKES), table)


def test_a_thread_local_goes_by_its_name(scry, build):
    table = {
        "DEPTH": "Cell = 8",
        "DEPTH.get() + crate::FIXED.get()": "11",
        "TRAIL": 'RefCell = ""',
        "UNSET": "LocalKey(no value in this thread)",
        "UNSET.len()": "The thread-local variable has no value in this thread.",
    }
    check(scry, build(LOOKALIKES), run_to(LOOKALIKES), table)


def test_a_condition_compares_references_and_return_takes_a_variant(scry, build):
    stop = f"break lookalikes.rs:{line_of(LOOKALIKES, '// visit')} if round == &2"
    out = scry(build(LOOKALIKES), stop, "run", "return Some(300)", "return Some(3)", "continue")
    out.expect("does not fit in `u8'", r"^visited \[None, Some\(3\), None\]$")
