"""A task's description of itself survives being stored."""

import json

from isaac_eval.results.older.scores import current_result
from isaac_eval.task_spec import Control, Marker, Metric, TaskSpec

REACH = TaskSpec(
    metrics=(Metric("near", "time near the goal", "", "higher", 0.0, 1.0), Metric("gap", "gap", "m", is_headline=True)),
    quality="near",
    controls=(Control("x", "m", -0.5, 0.5),),
    markers=(Marker("goal", "point"),),
)


def test_it_is_read_back_as_it_was_stored_even_with_keys_of_a_later_release():
    stored = json.loads(json.dumps(REACH.stored()))
    assert TaskSpec.of({"task_spec": stored}) == REACH
    stored["metrics"][0]["colour"] = stored["later"] = "red"
    assert TaskSpec.of({"task_spec": stored}) == REACH
    assert TaskSpec().stored() == {}


def test_an_older_result_of_a_rebuilt_task_is_a_velocity_task_and_no_other_is():
    walk = TaskSpec.of(current_result({"settings": {"rebuilt": {}}}))
    assert [metric.text(0.0849) for metric in walk.headlines] == ["0.085 m/s", "0.085 rad/s", "0.08"]
    assert TaskSpec.of(current_result({"settings": {}})) == TaskSpec()
    assert TaskSpec.of(current_result({"settings": {"rebuilt": {}}, "task_spec": REACH.stored()})) == REACH
