"""A small quadruped of 8 kg, as a URDF. Its legs are listed in another order than Isaac Lab's or Isaac Gym's."""

LEGS = {"FR": (1, -1), "FL": (1, 1), "RR": (-1, -1), "RL": (-1, 1)}
PARTS = ("hip", "thigh", "calf")
FILE_ORDER = [f"{leg}_{part}_joint" for leg in LEGS for part in PARTS]
ISAACLAB_ORDER = [f"{leg}_{part}_joint" for part in PARTS for leg in sorted(LEGS)]
ISAACGYM_ORDER = [f"{leg}_{part}_joint" for leg in sorted(LEGS) for part in PARTS]
MASS = 8.0


def link(name, mass, centre, moments, *shapes):
    inertia = " ".join(f'i{axis}{axis}="{moment}"' for axis, moment in zip("xyz", moments))
    parts = "".join(
        f'<{tag}><origin xyz="{place}"/><geometry><{shape}/></geometry></{tag}>\n'
        for place, shape in shapes
        for tag in ("collision", "visual")
    )
    inertial = f'<origin xyz="{centre}"/><mass value="{mass}"/><inertia {inertia} ixy="0" ixz="0" iyz="0"/>'
    return f'<link name="{name}">\n<inertial>{inertial}</inertial>\n{parts}</link>\n'


def joint(child, parent, place, axis=None, low=0, high=0):
    kind = "revolute" if axis else "fixed"
    motion = f'<axis xyz="{axis}"/><limit lower="{low}" upper="{high}" effort="15" velocity="25"/>' if axis else ""
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{child}_joint" type="{kind}">{ends}<origin xyz="{place}"/>{motion}</joint>\n'


def urdf():
    text = link("base", 4.0, "0.01 0 0", (0.012, 0.04, 0.045), ("0 0 0", 'box size="0.32 0.12 0.08"'))
    for leg, (ahead, left) in LEGS.items():
        hip, thigh, calf, foot = (f"{leg}_{part}" for part in (*PARTS, "foot"))
        text += link(hip, 0.4, "0 0 0", (3e-4, 3e-4, 3e-4), ("0 0 0", 'sphere radius="0.03"'))
        text += link(thigh, 0.45, "0 0 -0.04", (2e-3, 2e-3, 4e-4), ("0 0 -0.08", 'box size="0.03 0.02 0.16"'))
        text += link(calf, 0.12, "0 0 -0.08", (4e-4, 4e-4, 2e-5), ("0 0 -0.07", 'box size="0.016 0.016 0.13"'))
        text += link(foot, 0.03, "0 0 0", (5e-6, 5e-6, 5e-6), ("0 0 0", 'sphere radius="0.02"'))
        text += joint(hip, "base", f"{0.15 * ahead} {0.05 * left} 0", "1 0 0", -0.8, 0.8)
        text += joint(thigh, hip, f"0 {0.06 * left} 0", "0 1 0", -1.0, 3.0)
        text += joint(calf, thigh, "0 0 -0.17", "0 1 0", -2.7, -0.6)
        text += joint(foot, calf, "0 0 -0.17")
    return f'<?xml version="1.0"?>\n<robot name="quadruped">\n{text}</robot>\n'


def with_arm(more=""):
    """An arm of two joints, on two links that are fixed to the base."""
    parts = ""
    for child, parent in (("plate", "base"), ("turret", "plate"), ("arm_1", "turret"), ("arm_2", "arm_1")):
        parts += link(child, 0.05, "0 0 0", (2e-4,) * 3)
        parts += joint(child, parent, "0 0 0.04", "0 1 0" if "arm" in child else None, -3, 3)
    return urdf().replace("</robot>", parts.replace('"fixed"', f'"fixed" {more}') + "</robot>")


def write(folder, text=None):
    path = folder / "quadruped.urdf"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text or urdf())
    return path
