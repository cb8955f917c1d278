"""Rust's futures: their frames, their values, steps over `.await`, and tokio's tasks."""

import re

import pytest

from harness import PROGRAMS, execute, line_of, require

FUTURES = "own_code/futures.rs"
TASKS = "own_code/tasks/src/main.rs"


def at(marker, source=FUTURES):
    return rf"at \S*{source.rsplit('/', 1)[1]}:{line_of(source, '// ' + marker)}\b"


def test_frames_and_breakpoints_go_by_the_names_in_the_source(scry, build):
    out = scry(build(FUTURES), "break fetch", "run", "bt", "info locals", "continue", "continue")
    out.expect(
        rf"^#0 +futures::fetch \(\) {at('fetch starts')}", rf"^#1 .* futures::serve \(\) {at('serve waits')}"
    )
    out.expect("^id = 5$", "// fetch starts", "exited normally").reject("async_fn#0} \\(", "^_task_context")


@pytest.mark.parametrize("level", ["0", "2"])
def test_a_suspended_future_prints_as_its_awaits(scry, build, level):
    program = build(FUTURES, f"-Copt-level={level}")
    out = scry(program, "break between_rounds", "run", "print tasks[0]", "continue", "print tasks[0]")
    fresh, waiting = out.values
    assert re.search(r'futures::serve not started at \S+ = \{(?=.*id = 5)(?=.*name = "ada")', fresh)
    chain = [f"futures::serve suspended {at('serve waits')}", 'greeting = "hi ada"']
    chain += [
        f"awaiting = futures::fetch suspended {at('fetch waits')}",
        "doubled = 10",
        r"futures::Later\(4\)",
    ]
    assert re.search(".*".join(chain), waiting), waiting
    # It has been moved, though the future still has its bytes.
    assert "name" not in waiting


def test_a_future_that_is_being_polled_is_not_shown_as_it_was(scry, build):
    stop = f"break {line_of(FUTURES, '// fetch ends')}"
    out = scry(build(FUTURES), stop, "run", "thread 1", "frame function main", "print tasks[1]")
    assert out.values == ["Pin = futures::serve running"]


@pytest.mark.parametrize("level", ["0", "2"])
def test_next_over_a_pending_await_stays_with_the_task_on_any_thread(scry, build, level):
    # The other task passes the same lines first.
    stop = f"tbreak {line_of(FUTURES, '// serve waits')}"
    out = scry(
        build(FUTURES, f"-Copt-level={level}"), stop, "run", "next", "bt 1", "print $_thread", "continue"
    )
    out.expect("Switching to", rf"^#0 .*futures::serve \(\) {at('serve goes on')}", "exited normally")
    # Each round has a thread of its own, and this task takes five.
    assert out.values == ["6"]


def test_a_method_goes_by_its_type_and_is_seen_to_run(scry, build):
    stops = [f"break {line_of(FUTURES, '// ' + marker)}" for marker in ("polled once", "door opens")]
    out = scry(build(FUTURES), *stops, "run", "print pinned", "continue", "up", "print pinned")
    out.expect(rf"futures::Door::open suspended {at('door waits')}", "futures::Door::open running")


def test_next_goes_from_an_inner_await_out_to_the_caller(scry, build):
    stop = f"tbreak {line_of(FUTURES, '// fetch waits')}"
    out = scry(build(FUTURES), stop, "run", "next", "print doubled", "next", "next", "next", "print fetched")
    out.expect("// fetch ends", "// serve goes on")
    assert out.values == ["10", "11"]


@pytest.fixture(scope="module", params=["dev", "release"])
def tokio_program(request, tmp_path_factory):
    target = tmp_path_factory.mktemp("tokio")
    manifest = PROGRAMS / "own_code/tasks/Cargo.toml"
    flags = ["--locked", "--profile", request.param, "--manifest-path", manifest, "--target-dir", target]
    built = execute([require("cargo"), "build", *flags], target, timeout=600)
    assert built.status == 0, built.text
    return target / request.param.replace("dev", "debug") / "tasks"


@pytest.mark.xdist_group("tokio")
@pytest.mark.parametrize("args", [[], ["multi"]], ids=["one-thread", "multi-thread"])
def test_info_tasks_lists_await_chains_live_and_in_a_core(scry, tokio_program, args):
    live = scry(tokio_program, "break tasks::look", "run", "info tasks full", "gcore core", args=args)
    for out in live, scry(tokio_program, "core-file core", "info tasks full"):
        out.expect(r"^Task \d+, running\n    tasks::main::\{async_block#0\}::\{async_block#0\}\nTask")
        for client in [40, 41, 42] + [50] * (not args):
            chain = [
                rf"^Task \d+, waiting\n    tasks::handle {at('handle waits', TASKS)}\n +client = {client}$"
            ]
            out.expect(
                *chain, f"tasks::wait_for {at('innermost await', TASKS)}", "tokio::sync::notify::Notified"
            )
    if not args and tokio_program.parent.name == "debug":
        live.expect("Thread 1 in block_on, waiting", at("main waits", TASKS), "JoinHandle")


@pytest.mark.xdist_group("tokio")
def test_next_follows_a_body_that_is_inlined_in_the_executor(scry, tokio_program):
    stop = f"tbreak main.rs:{line_of(TASKS, '// main yields')}"
    scry(tokio_program, stop, "run", "next", "bt 1", args=["multi"]).expect(
        rf"^#0 .*{at('main goes on', TASKS)}"
    )


def test_info_tasks_says_when_there_is_no_runtime(scry, build):
    scry(build(FUTURES), "break between_rounds", "run", "info tasks").expect("no tokio runtime")
