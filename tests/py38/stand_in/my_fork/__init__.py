"""A user's package, with a task of its own and that task's YAMLs."""

from isaacgymenvs.tasks import Slider, isaacgym_task_map

isaacgym_task_map["MySlider"] = type("MySlider", (Slider,), {})
