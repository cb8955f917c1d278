"""C++'s values, scopes, casts, overloads, methods, operators and lambdas, from both compilers."""

import re

import pytest

from answers import check, reported, run_to

SOURCE = "values/classes.cpp"


@pytest.fixture(params=["g++", "clang++-19"])
def program(request, build):
    return build(SOURCE, compiler=request.param)


def test_values(scry, program):
    table = {
        "alias": "(geometry::Vector &) @ADDR: {x = 3, y = 4}",
        "reference + 1": "6",
        "&reference == &number": "true",
        "unit": "geometry::Unit::Foot",
        "side": "geometry::Right",
        "empty": "{<No data fields>}",
        "both": "{<First> = {same = 5}, <Second> = {same = 6}, <No data fields>}",
        "counter": "{count = 8, static instances = 21, static version = 3}",
        "nested": "{content = {content = 110 'n'}}",
        "diamond": "{<Left> = {<Base> = {…, id = 1}, …left = 2}, <Right> = {_vptr…, right = 3}, own = 4}",
        "right": "(Diamond *) ADDR",
        "*base": "(Diamond) {<Left> = …own = 4}",
        "base_reference": "(Diamond &) @ADDR: {…own = 4}",
        "no_right": "(Right *) 0x0",
        "field": "&geometry::Vector::y",
        "virtual_method": "(…) &virtual Base::kind() const",
        "method": "(…) ADDR <Counter::add(int)>",
        "adder.number": "5",
        "inside->second": "4",
        "*backwards": "22",
        "*past": "The iterator is at the end.",
        "whatis box": "Box<int, 1>",
        "whatis &Counter::instances": "int *",
        "ptype Base": (
            "struct Base {\n    int id;\n\n"
            "    virtual int kind(void) const;\n    int plain(void);\n    virtual ~Base();\n}"
        ),
        "ptype counter": "class Counter {\n  private:\n    int count;\n  public:\n    static int…}",
    }
    check(scry, program, run_to(SOURCE), table)


def test_names_and_casts(scry, program):
    table = {
        "scale + geometry::scale": "11",
        "::geometry::detail::depth": "2",
        "geo::scale + relay::depth": "12",
        "brought + hidden": "40",
        "depth": 'No symbol "depth" in current context. Did you mean "geometry::detail::depth"…',
        "Counter::instances + Counter::version + counter.version": "27",
        "Counter::Most": "Counter::Most",
        "unit == geometry::Unit::Foot && side != geometry::Left": "true",
        "right->id + right->right": "4",
        "base->own": "4",
        "both.same": "Request for member 'same' is ambiguous…",
        "both.Second::same": "6",
        "((Second) both).same + ((Second *) &both)->same": "12",
        "static_cast<Diamond *>(right) == &diamond": "true",
        "right == &diamond": "true",
        "reinterpret_cast<char *>(right) == (char *) &diamond": "false",
        "(Base *) no_right": "(Base *) 0x0",
        "dynamic_cast<Left *>(right)->left": "2",
        "dynamic_cast<Both *>(base)": "(Both *) 0x0",
        "((Right &) diamond).right": "3",
        "a.*field + (&b)->*field": "5",
        "a.*&geometry::Vector::x": "3",
        "sizeof(Box<Box<char, 1>, 1>) + sizeof(geometry::Vector::x)": "5",
        "number < 6 && 7 > number": "true",
        "double(number) / 2": "2.5",
        "base != nullptr": "true",
        "(*(std::vector<size_t> *) untyped)[1]": "22",
        "!no_field && no_field == nullptr && &geometry::Vector::x != 0": "true",
    }
    check(scry, program, run_to(SOURCE), table)


def test_calls(scry, program):
    table = {
        "pick('c')": "1",
        "pick(1L)": "2",
        "pick(1.5f)": "3",
        'pick("text")': "4",
        "pick(right)": "5",
        "pick(&diamond)": "6",
        "pick(a)": "7",
        "pick(1, 2)": "8",
        "pick(1u)": "Cannot resolve function pick: several overloads fit (unsigned int)…",
        "pick(counter)": "Cannot resolve function pick: no overload takes (Counter)…",
        "norm(a)": "25",
        "base->kind() + right->kind()": "48",
        "base->Base::kind()": "10",
        "right->plain()": "1",
        "Counter::total() + counter.total()": "84",
        "counter.add(2)": "10",
        "(counter.*method)(1)": "11",
        "(base->*virtual_method)()": "24",
        "counter.never_used()": "Cannot evaluate function Counter::never_used -- …",
        "a + b": "{x = 4, y = 5}",
        "(a + b)[1]": "5",
        "a == alias": "true",
        "a ? 1 : 2": "1",
        "handle->y + (*handle).x": "7",
        "box.get()": "31",
        "larger(3, 4) + larger<double>(1, 0.5)": "5",
        "adder(10)": "15",
        "exact.Whole::half(5) + exact.half(5.0)": "4.5",
        "constant<2>()": "2",
        "constant()": "Cannot resolve function constant: several overloads fit…",
        "Range(2, 9)": "{low = 2, high = 9}",
        "width(Range(6))": "6",
        'length("seventeen letters")': "17",
        "one() * 10 + two()": "12",
        "caught.what()": 'ADDR "boom"',
        "&pick(double)": "(int (*)(double)) ADDR <pick(double)>",
        "bump(number), number": "6",
        "diamond = diamond": "The program has no code for this operator= of `Diamond'…",
        "a = b": "{x = 1, y = 1}",
        "a = geometry::Vector{7, 8}": "{x = 7, y = 8}",
    }
    check(scry, program, run_to(SOURCE), table)


def test_a_lambda_sees_its_captures_and_its_object(scry, program):
    table = {"count + extra + outside + more": "1059", "this->count": "8", "get()": "8", "instances": "21"}
    check(scry, program, run_to(SOURCE, "// in lambda"), table)


def test_template_parameters_are_in_scope(scry, program):
    table = {"sizeof(T) + Size": "5", "(T) 2.5": "2", "whatis T": "int"}
    check(scry, program, run_to(SOURCE, "// in template"), table)


def test_a_qualified_call_is_not_virtual(scry, program):
    check(
        scry, program, [*run_to(SOURCE, "// in override"), "delete"], {"kind()": "24", "Base::kind()": "10"}
    )


def test_each_child_s_path_leads_to_it(scry, program):
    requests = ["-var-create r * right", "-var-create c * counter"]
    requests += [f"-var-list-children --all-values {name}" for name in ("r", "r.Left", "r.Left.Base")]
    requests += [
        f"-var-list-children --all-values {name}" for name in ("r.Left.Base.public", "c", "c.public")
    ]
    requests += ["-var-info-path-expression r.Left.Base.public.id"]
    setup = [word for command in run_to(SOURCE) for word in ("-ex", command)]
    out = scry.invoke("-q", "-nx", "-i=mi", *setup, program, stdin="\n".join([*requests, ""]))
    out.expect(r'exp="id",numchild="0",value="1"', r'exp="instances",numchild="0",value="21"')
    [path] = re.findall(r'path_expr="(.*)"', out.text)
    check(scry, program, run_to(SOURCE), {path: "1"})


def test_a_using_declaration_adds_overloads(scry, build):
    check(scry, build(SOURCE, compiler="g++"), run_to(SOURCE), {"exact.half(5)": "2"})


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_what_only_looks_equal_or_simple(scry, build, compiler):
    source = "values/lookalikes.cpp"
    program = build(source, "-std=c++17", compiler=compiler)
    said = dict(reported(scry(program, "run")))
    assert len(said) == 10
    refused = {
        "left = {7}": "`Left' has a base class. Name its members…",
        "left = {.own = 7}": "{<Root> = {id = 0}, own = 7}",
        "either = {1, 2}": "Too many initializers.",
        "(Root)both": "`Root' is an ambiguous base of `Both'.",
    }
    check(scry, program, run_to(source), said | refused)
