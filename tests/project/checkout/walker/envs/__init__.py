from walker.envs.config import Config, EstimatorTraining, HistoryTraining, Training, TwoPartTraining
from walker.envs.robot import Robot, RobotWithDict, RobotWithHistory
from walker.utils.task_registry import task_registry

task_registry.register("plain", Robot, Config(), Training())
task_registry.register("estimator", RobotWithHistory, Config(), EstimatorTraining())
task_registry.register("two_parts", RobotWithHistory, Config(), TwoPartTraining())
task_registry.register("own_history", RobotWithDict, Config(), HistoryTraining())
