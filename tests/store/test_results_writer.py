"""Each result is written once, wherever Ctrl-C comes."""

import contextlib
import itertools
import json
import sys

from isaac_eval.results.writer import ResultsWriter
from isaac_eval.store.layout import OutFolder


def interrupted_at_line(count, work):
    """Whether `work` ran so many lines of the writer and of the file beneath it, and got Ctrl-C there."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == count:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_name in ("append", "flush", "_write_first") else None

    earlier = sys.gettrace()
    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(trace)
        work()
    sys.settrace(earlier)
    return next(lines) > count


def test_no_line_is_written_twice_wherever_ctrl_c_comes(tmp_path):
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        writer = ResultsWriter(out := OutFolder(folder))
        if not interrupted_at_line(count, lambda writer=writer: writer.append({"epoch": 1})):
            break
        writer.append({"epoch": 2})
        assert [json.loads(line)["epoch"] for line in out.results.read_text().splitlines()] == [1, 2]
    assert count > 10
