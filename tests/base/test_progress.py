"""Progress bars."""

from helpers import in_new_process


def test_a_progress_bar_leaves_no_thread_to_wake_while_python_exits():
    program = (
        "import threading; from nanova.base.progress import with_progress; list(with_progress([1], unit='x'))"
    )
    assert in_new_process(f"{program}; print(threading.active_count())") == "1\n"
