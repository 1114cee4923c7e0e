from isaacgymenvs.tasks.sliders import Ant, EarlySlider, PromptSlider, Slider, StuckSlider

isaacgym_task_map = {task.__name__: task for task in (Ant, EarlySlider, PromptSlider, Slider, StuckSlider)}
