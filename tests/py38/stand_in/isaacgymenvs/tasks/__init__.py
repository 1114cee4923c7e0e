from isaacgymenvs.tasks import sliders

isaacgym_task_map = {task.__name__: task for task in vars(sliders).values() if hasattr(task, "create_envs")}
