"""Isaac Lab keeps its robots online. These come from Newton's examples, laid out as ISAACSIM_ASSET_ROOT expects."""

import importlib.util
from pathlib import Path

from pxr import Sdf, Usd, UsdGeom, UsdPhysics

ROBOTS = {
    "IsaacLab/Robots/Classic/Cartpole/cartpole.usd": ("cartpole_single_pendulum.usda", "/cartpole"),
}
GROUND = "IsaacLab/Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda"


def new_stage(path, root):
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, root).GetPrim())
    return stage


def lay_out(folder):
    examples = Path(importlib.util.find_spec("newton").origin).parent / "examples" / "assets"
    for name, (source, root) in ROBOTS.items():
        stage = new_stage(Path(folder, "Isaac", name), root)
        original = Usd.Stage.Open(str(examples / source))
        for prim in original.Traverse():
            prim.SetInstanceable(False)
        Sdf.CopySpec(original.Flatten(), root, stage.GetRootLayer(), root)
        stage.Save()
    stage = new_stage(Path(folder, "Isaac", GROUND), "/World")
    plane = UsdGeom.Plane.Define(stage, "/World/GroundPlane/CollisionPlane")
    plane.CreateAxisAttr("Z")
    UsdPhysics.CollisionAPI.Apply(plane.GetPrim())
    stage.Save()
