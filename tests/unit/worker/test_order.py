"""The order in which a budget takes tests."""

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.records.events import Finished, Launched
from fa_ci.records.result import Reach
from fa_ci.records.selection import Focus, Selection
from fa_ci.worker.pool import order, rows
from fa_ci.worker.pool.own_order import OwnOrder

PASSED, STOPPED = Finished("", "passed", 1.0), Finished("", "failed", 1.0, "ImportError")


def suite(**sizes):
    named = [(f"t.py::{name}[{size}]", {"n": size}) for name, each in sizes.items() for size in each]
    return [rows.Test(name, number, parameters) for number, (name, parameters) in enumerate(named)]


def names(tests):
    return [each.name.partition("::")[2] for each in tests]


def recorded(test, seconds, kernel, turn=1):
    return Reach("unit", {f"t.py::{test}": seconds}, turn, [kernel], [], {}, [], has_passed=True)


@given(sizes=st.dictionaries(st.sampled_from("abcd"), st.sets(st.integers(1, 2**30), min_size=1)), data=st.data())
def test_every_test_is_taken_once_whatever_becomes_of_the_others(sizes, data):
    tests = suite(**sizes)
    queue, taken = order.BestFirst(tests, Selection(seed="1"), jobs=2), []
    while test := queue.take():
        taken.append(test)
        ending = data.draw(st.sampled_from([PASSED, STOPPED, None]))
        queue.learn(test, data.draw(st.floats(0, 50)), [Launched(test.name, "k", "k.py:1")], ending)
    assert sorted(names(taken)) == sorted(names(tests))


def test_the_tests_near_a_change_go_first_and_small_rows_before_large_ones():
    focus = Focus(False, {"t.py": {"far": None, "near": 2}}, ["k"], {}, [], is_in_kernels_only=True)
    ordered = order.all_at_once(suite(far=[1], near=[2**30, 4]), Selection(focus=focus))
    assert names(ordered) == ["near[4]", "near[1073741824]", "far[1]"]


def test_rows_that_stop_before_they_compare_make_way_for_a_test_that_may_check_the_change():
    focus = Focus(False, {"t.py": {"stops": 1, "checks": 9}}, ["k"], {}, [], is_in_kernels_only=True)
    queue, taken = order.BestFirst(suite(stops=range(9), checks=[1]), Selection(focus=focus), jobs=1), []
    while test := queue.take():
        taken.append(test)
        queue.learn(test, 1.0, [Launched(test.name, "k", "k.py:1")], STOPPED)
    assert names(taken).index("checks[1]") < 3


def test_the_cheapest_test_of_each_recorded_kernel_goes_first():
    reach = [recorded("a[1]", 9, "x"), recorded("a[2]", 1, "x"), recorded("b[1]", 5, "y"), recorded("b[2]", 6, "y")]
    ordered = order.all_at_once(suite(a=[1, 2], b=[1, 2], new=[1]), Selection(budget=100, reach=reach))
    assert names(ordered)[:3] == ["a[2]", "b[1]", "new[1]"]


def test_the_rest_moves_on_to_what_ran_longest_ago():
    reach = [recorded("a[1]", 1, "x", 5), recorded("a[2]", 2, "x", 4), recorded("a[3]", 2, "x", 2)]
    assert names(order.all_at_once(suite(a=[1, 2, 3, 4]), Selection(budget=100, reach=reach))) == [
        "a[1]",
        "a[4]",
        "a[3]",
        "a[2]",
    ]


def test_a_few_rows_show_every_value():
    grid = [{"a": a, "b": b, "c": c} for a in "xyz" for b in (True, False) for c in (None, "p", "q")]
    first = rows.in_order([rows.Test(str(each), at, each) for at, each in enumerate(grid)], "seed")[:6]
    assert len({item for each in first for item in each.parameters.items()}) == 8


@given(count=st.integers(0, 40), jobs=st.integers(1, 5), data=st.data())
def test_with_no_reason_to_choose_each_test_is_taken_once_and_no_worker_waits(count, jobs, data):
    tests = suite(a=range(count))
    queue, taken, running = OwnOrder(tests), [], []
    while len(queue) or running:
        while len(running) < jobs and len(queue):
            running.append(queue.take())
        taken.append(running.pop(data.draw(st.integers(0, len(running) - 1))))
        queue.learn(taken[-1], 1.0, [], PASSED)
    assert (taken if jobs == 1 else sorted(taken, key=tests.index)) == tests


def test_large_tests_at_the_end_of_a_suite_start_at_once():
    queue = OwnOrder(suite(a=range(40), b=[2**31, 2**32]))
    assert set(names(queue.take() for _ in range(4))) >= {"b[2147483648]", "b[4294967296]"}


def test_each_worker_goes_on_in_its_own_stretch_of_the_suite():
    queue = OwnOrder(suite(a=range(9)))
    first, second = queue.take(), queue.take()
    queue.learn(second, 1.0, [], PASSED)
    assert names([first, second, queue.take()]) == ["a[0]", "a[5]", "a[6]"]
