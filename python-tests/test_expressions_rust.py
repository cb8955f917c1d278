"""Rust's own types, paths, operators and methods."""

from answers import check, run_to
from harness import line_of

SOURCE = "values/kinds.rs"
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
    source = "values/lookalikes.rs"
    two_owners = "Two values of type `…' would own the same memory, and both free it."
    table = {
        "grain.mass()": "42",
        "set.get(&10)": "10",
        "set.get(&1)": "The …BTreeSet has no key …1.",
        "first = second": two_owners,
        "maybe = Some(second)": two_owners,
        "maybe = None": "None",
        "small = 300u8": "The value does not fit in `u8'.",
        "128i8": "The value does not fit in `i8'.",
        "-128i8": "-128",
        "wide = -1": "The value does not fit in `u128'.",
        "least / -1": "The operator / overflows `i32'.…",
        "least / 2": str(-(2**30)),
        "least / 0": "Division by zero",
    }
    check(scry, build(source), run_to(source), table)
