import walker.envs  # noqa: F401
from walker.utils.task_registry import get_args, task_registry


def train(args):
    env, _ = task_registry.make_env(name=args.task, args=args)
    runner, _ = task_registry.make_alg_runner(env=env, name=args.task, args=args, log_root=args.log_root)
    runner.learn(2)


if __name__ == "__main__":
    train(get_args())
