from isaacgymenvs.tasks.sliders import (
    Ant,
    EarlySlider,
    LearningSlider,
    PromptSlider,
    Slider,
    SlowSlider,
    StuckSlider,
    ToldSlider,
)

isaacgym_task_map = {
    task.__name__: task
    for task in (Ant, EarlySlider, LearningSlider, PromptSlider, Slider, SlowSlider, StuckSlider, ToldSlider)
}
