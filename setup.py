import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
# Read and not imported, since the package is not on the path while pip builds it.
VERSION = re.search(r'__version__ = "(.+)"', (HERE / "isaac_eval/__init__.py").read_text(encoding="utf-8"))[1]
# Isaac Gym needs Python 3.8, where everything but the built-in simulator works.
BUILT_IN = '; python_version >= "3.10"'

setup(
    name="isaac-eval",
    version=VERSION,
    description="Score, keep and watch robot policies while they train.",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.8",
    packages=[*find_packages(include=["isaac_eval*"]), "isaac_eval.cfg"],
    package_dir={"isaac_eval.cfg": "cfg"},
    package_data={"": ["*.yaml", "*/*.yaml", "*/*.xml", "*.html", "*.css", "*.js", "py.typed"]},
    install_requires=[
        "torch>=2.2.2",
        "rl-games>=1.6.5,<3",
        "hydra-core>=1.2,<1.4",
        "numpy>=1.21",
        "scipy>=1.7",
        "PyYAML>=6",
        "watchdog>=2.1.9",
        "tensorboard>=2.8",
        "psutil>=5.9",
        "filelock>=3.10",
        "rich>=13",
        "jinja2>=3",
        "viser==1.1.1",  # its hotkeys are experimental
        "pillow>=10.1",
        "trimesh>=3.23",  # IsaacGymEnvs pins 3.23.5
        "imageio-ffmpeg>=0.4.9",
        'mujoco>=3.2; python_version < "3.10"',  # to draw videos
        "msgspec>=0.18",
        "beautifulsoup4>=4.11",  # decodes a robot's XML and a motion's CSV, however they were saved
        "regex>=2022.1.18",  # matches a run's patterns within a time limit
        "pycollada" + BUILT_IN,  # trimesh reads a URDF's .dae meshes with it
        'mujoco-menagerie; python_full_version >= "3.10.12"',
        "mcap>=1.1" + BUILT_IN,  # the logs of a preflight
        "mjbatch==0.1.4" + BUILT_IN,
        "mujoco-warp==3.14.0" + BUILT_IN,  # 4.x installs over the files of mujoco
    ],
    extras_require={
        "usd": ["usd-core>=24.5"],  # an extra, since Omniverse brings a pxr of its own
        "onnx": ["onnx>=1.15", "onnxruntime>=1.17"],
        "wandb": ["wandb>=0.19"],
        "ray": ["ray>=2.10"],
        "test": [
            "build",
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "rsl-rl-lib",
            "ruff",
            "skrl",
            "stable-baselines3",
            "types-PyYAML",
            "usd-validation-nvidia",
        ],
    },
    entry_points={"console_scripts": ["isaac-eval = isaac_eval.cli.main:main"]},
)
