"""Recorded episodes as an OpenUSD stage, side by side, with ground, light and a camera."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Callable, Mapping

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdLux, UsdShade, Vt

from isaac_eval.progress import doing
from isaac_eval.scene.framing import FIELD_OF_VIEW, Framing, tamed
from isaac_eval.scene.meshes import triangles
from isaac_eval.scene.relief import EDGE, Relief
from isaac_eval.scene.shapes import FIXED, Episode, Replays, Scene, Shape
from isaac_eval.store.files import replacing

METADATA_KEY = "isaac_eval"

_ROOT = Sdf.Path("/World")
_TILE_COLOURS = ((0.60, 0.64, 0.70, 1.0), (0.50, 0.55, 0.62, 1.0))
_EDGE_COLOUR = (0.36, 0.41, 0.50, 1.0)
_TERRAIN_MARGIN = 3.0  # beyond where any robot goes, in distances from the camera to its robot
_MAX_SQUARES = 1500
_GROUND_MARGIN = 20  # tiles beyond where any robot goes
_MAX_TILES = 200  # along one side
_APERTURE = (32.0, 18.0)


@doing("Writing the USD stage")
def write_stage(
    path: Path, replays: Replays, metadata: Mapping[str, object], tick: Callable[[], None] = lambda: None
) -> None:
    """Writes the replays as a stage, with one time code for each recorded frame.

    The file is replaced whole, or OSError is raised and it is left as it was.
    """
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
    longest = max(replays.episodes, key=lambda episode: (len(episode.poses), episode.label == "median"))
    stage.SetTimeCodesPerSecond(round(1 / longest.frame_time, 6))
    stage.SetFramesPerSecond(stage.GetTimeCodesPerSecond())
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(max(1, len(longest.poses) - 1))
    world = UsdGeom.Xform.Define(stage, _ROOT).GetPrim()
    stage.SetDefaultPrim(world)
    Usd.ModelAPI(world).SetKind("component")
    world.SetCustomDataByKey(METADATA_KEY, dict(metadata))
    stage.GetRootLayer().customLayerData = {METADATA_KEY: dict(metadata)}

    paints, scene = _Paints(stage), replays.scene
    framing = Framing(scene, tamed(longest.poses[0]))
    offsets = framing.lanes(len(replays.episodes))
    for episode, offset in zip(replays.episodes, offsets):
        _add_episode(stage, scene, episode, offset, paints, tick)
    paths = [tamed(one.poses)[:, scene.focus, :2] + offset[:2] for one, offset in zip(replays.episodes, offsets)]
    if scene.ground:
        reach = _TERRAIN_MARGIN * framing.view("follow", offsets).distance
        _add_terrain(stage, Relief(scene.ground), paths, reach, paints, tick)
    else:
        _add_ground(stage, np.concatenate(paths), paints)
    _add_lights(stage)
    _add_camera(stage, framing, longest, offsets)
    with replacing(path, durable=False) as draft:
        try:
            written = stage.GetRootLayer().Export(str(draft))
        except Tf.ErrorException:
            written = False
        if not written:
            raise OSError(f"OpenUSD cannot write {path}")


class _Paints:
    """The stage's materials, one for each colour."""

    def __init__(self, stage: Usd.Stage) -> None:
        self._stage = stage
        self._folder = UsdGeom.Scope.Define(stage, _ROOT.AppendChild("Looks")).GetPath()
        self._materials: dict[tuple[float, ...], UsdShade.Material] = {}

    def apply(self, solid: UsdGeom.Gprim | UsdGeom.Subset, rgba: tuple[float, ...], roughness: float = 0.45) -> None:
        colour = Gf.Vec3f(*(float(level) ** 2.2 for level in rgba[:3]))  # USD's colours are linear
        if tuple(rgba) not in self._materials:
            material = UsdShade.Material.Define(self._stage, self._folder.AppendChild(f"Paint_{len(self._materials)}"))
            shader = UsdShade.Shader.Define(self._stage, material.GetPath().AppendChild("Surface"))
            shader.CreateIdAttr("UsdPreviewSurface")
            shader.CreateInput("diffuseColor", Sdf.ValueTypeNames.Color3f).Set(colour)
            shader.CreateInput("opacity", Sdf.ValueTypeNames.Float).Set(float(rgba[3]))
            shader.CreateInput("roughness", Sdf.ValueTypeNames.Float).Set(roughness)
            material.CreateSurfaceOutput().ConnectToSource(shader.CreateOutput("surface", Sdf.ValueTypeNames.Token))
            self._materials[tuple(rgba)] = material
        if isinstance(solid, UsdGeom.Gprim):
            solid.CreateDisplayColorAttr([colour])
        UsdShade.MaterialBindingAPI.Apply(solid.GetPrim()).Bind(self._materials[tuple(rgba)])


def _prim_names(bodies: tuple[str, ...]) -> list[str]:
    names: list[str] = []
    for body in bodies:
        name = Tf.MakeValidIdentifier(f"_{body}" if body[:1].isdigit() else body)
        while name in names or name == "Fixed":
            name += "_"
        names.append(name)
    return names


def _add_episode(
    stage: Usd.Stage, scene: Scene, episode: Episode, offset: np.ndarray, paints: _Paints, tick: Callable[[], None]
) -> None:
    root = UsdGeom.Xform.Define(stage, _ROOT.AppendChild(episode.label))
    root.AddTranslateOp().Set(Gf.Vec3d(*offset.tolist()))
    facts = {"return": float(episode.total_return), "length": int(episode.length), "ending": episode.ending}
    root.GetPrim().SetCustomDataByKey(METADATA_KEY, facts)
    poses, parents = tamed(episode.poses), {FIXED: root.GetPath().AppendChild("Fixed")}
    if any(shape.body == FIXED for shape in scene.shapes):
        UsdGeom.Xform.Define(stage, parents[FIXED])
    for index, name in enumerate(_prim_names(scene.bodies)):
        tick()
        body = UsdGeom.Xform.Define(stage, root.GetPath().AppendChild(name))
        parents[index] = body.GetPath()
        _animate(body.AddTranslateOp(UsdGeom.XformOp.PrecisionFloat), Gf.Vec3f, poses[:, index, :3])
        # USD takes the angle from the arc cosine of w, which in float32 loses small turns.
        turns = poses[:, index, 3:].astype(np.float64)
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
        _animate(body.AddOrientOp(UsdGeom.XformOp.PrecisionDouble), Gf.Quatd, turns)
    for index, shape in enumerate(scene.shapes):
        tick()
        if shape.faces is not None and not len(shape.faces):
            continue
        paints.apply(_add_shape(stage, parents[shape.body].AppendChild(f"{shape.kind}_{index}"), shape), shape.rgba)


def _animate(operation: UsdGeom.XformOp, kind: type[Gf.Vec3f | Gf.Vec3d | Gf.Quatd], values: np.ndarray) -> None:
    attribute = operation.GetAttr()
    attribute.Set(kind(*values[0].tolist()))  # for a reader that asks for no time
    if (values == values[0]).all():
        return
    layer, path = attribute.GetStage().GetRootLayer(), attribute.GetPath()
    with Sdf.ChangeBlock():
        for frame, value in enumerate(values.tolist()):
            layer.SetTimeSample(path, frame, kind(*value))


def _add_shape(stage: Usd.Stage, path: Sdf.Path, shape: Shape) -> UsdGeom.Gprim:
    if shape.kind == "sphere":
        solid = UsdGeom.Sphere.Define(stage, path)
        solid.CreateRadiusAttr(float(shape.size[0]))
    elif shape.kind in ("capsule", "cylinder"):
        solid = (UsdGeom.Capsule if shape.kind == "capsule" else UsdGeom.Cylinder).Define(stage, path)
        solid.CreateRadiusAttr(float(shape.size[0]))
        solid.CreateHeightAttr(2 * float(shape.size[1]))
        solid.CreateAxisAttr(UsdGeom.Tokens.z)
    elif shape.kind == "box":
        solid = UsdGeom.Cube.Define(stage, path)
    elif shape.kind == "ellipsoid":
        solid = UsdGeom.Sphere.Define(stage, path)
    else:
        solid = _add_mesh(stage, path, *triangles(shape))
    solid.AddTranslateOp().Set(Gf.Vec3d(*map(float, shape.position)))
    solid.AddOrientOp().Set(Gf.Quatf(*map(float, shape.quaternion)))
    if shape.kind in ("box", "ellipsoid"):  # both reach from -1 to 1
        solid.AddScaleOp().Set(Gf.Vec3f(*map(float, shape.size)))
    solid.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(solid, Usd.TimeCode.Default()))
    return solid


def _add_mesh(stage: Usd.Stage, path: Sdf.Path, vertices: np.ndarray, faces: np.ndarray) -> UsdGeom.Mesh:
    """Adds a flat-shaded mesh. Equal vertices are welded, and those unused and faces without area are dropped."""
    points, corners = np.unique(vertices[faces].reshape(-1, 3), axis=0, return_inverse=True)
    faces = corners.reshape(faces.shape)
    normals = np.cross(points[faces[:, 1]] - points[faces[:, 0]], points[faces[:, 2]] - points[faces[:, 0]])
    areas = np.linalg.norm(normals, axis=1, keepdims=True)
    faces, normals = faces[areas[:, 0] > 0], (normals / np.maximum(areas, 1e-30))[areas[:, 0] > 0]
    used, corners = np.unique(faces, return_inverse=True)
    directions, choices = np.unique(normals + 0.0, axis=0, return_inverse=True)
    mesh = UsdGeom.Mesh.Define(stage, path)
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(points[used].astype(np.float32)))
    mesh.CreateFaceVertexCountsAttr([faces.shape[1]] * len(faces))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(corners.ravel().astype(np.int32)))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    shading = UsdGeom.PrimvarsAPI(mesh).CreatePrimvar("normals", Sdf.ValueTypeNames.Normal3fArray, "uniform")
    shading.Set(Vt.Vec3fArray.FromNumpy(directions.astype(np.float32)))
    shading.SetIndices(Vt.IntArray.FromNumpy(choices.ravel().astype(np.int32)))
    mesh.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(mesh, Usd.TimeCode.Default()))
    return mesh


def _add_ground(stage: Usd.Stage, visited: np.ndarray, paints: _Paints) -> None:
    """Adds flat ground. It is tiled so that motion shows, by faces and not a texture so that the stage is one file."""
    tile = float(math.ceil(max(1.0, np.ptp(visited, axis=0).max() / _MAX_TILES)))
    low, high = np.floor(visited.min(axis=0) / tile), np.ceil(visited.max(axis=0) / tile)
    xs, ys = (np.arange(start - _GROUND_MARGIN, end + _GROUND_MARGIN + 1) for start, end in zip(low, high))
    points = np.stack(np.broadcast_arrays(xs[:, None] * tile, ys * tile, 0.0), axis=-1).reshape(-1, 3)
    rows, columns = np.divmod(np.arange((len(xs) - 1) * (len(ys) - 1)), len(ys) - 1)
    faces = (rows * len(ys) + columns)[:, None] + (0, len(ys), len(ys) + 1, 1)
    ground = _add_mesh(stage, _ROOT.AppendChild("Ground"), points, faces)
    paints.apply(ground, _TILE_COLOURS[0], roughness=0.9)
    dark = np.flatnonzero((xs[rows] + ys[columns]) % 2).astype(np.int32)
    subset = UsdShade.MaterialBindingAPI(ground).CreateMaterialBindSubset("DarkTiles", Vt.IntArray.FromNumpy(dark))
    paints.apply(subset, _TILE_COLOURS[1], roughness=0.9)


def _add_terrain(
    stage: Usd.Stage, relief: Relief, paths: list[np.ndarray], reach: float, paints: _Paints, tick: Callable[[], None]
) -> None:
    """Adds the squares of terrain near the paths, earliest first. One that looks like another refers to it."""
    root = UsdGeom.Xform.Define(stage, _ROOT.AppendChild("Ground")).GetPath()
    moments = np.argsort(np.concatenate([np.arange(len(path)) for path in paths]), kind="stable")
    squares: dict[tuple[int, ...], None] = {}
    for visited in dict.fromkeys(map(tuple, np.concatenate(paths)[moments] // relief.side)):
        if len(squares) < _MAX_SQUARES:
            near = relief.squares_near((np.array(visited) + 0.5) * relief.side, reach)
            squares.update(dict.fromkeys(map(tuple, near.tolist())))
    patterns: dict[tuple[int, ...], Sdf.Path] = {}
    for index, square in enumerate(squares):
        tick()
        place, corner = (
            UsdGeom.Xform.Define(stage, root.AppendChild(f"Square_{index}")),
            np.multiply(square, relief.side),
        )
        first = patterns.setdefault(relief.pattern(square), place.GetPath())
        place.AddTranslateOp().Set(Gf.Vec3d(*corner.tolist(), 0))
        if first != place.GetPath():
            place.GetPrim().GetReferences().AddInternalReference(first)
            continue
        surface = relief.surface([square], corner)
        mesh = _add_mesh(stage, first.AppendChild("Surface"), surface.vertices, surface.faces)
        paints.apply(mesh, _TILE_COLOURS[sum(square) % 2], roughness=0.9)
        if len(edges := np.flatnonzero(surface.tones == EDGE).astype(np.int32)):
            subset = UsdShade.MaterialBindingAPI(mesh).CreateMaterialBindSubset("Edges", Vt.IntArray.FromNumpy(edges))
            paints.apply(subset, _EDGE_COLOUR, roughness=0.9)


def _add_lights(stage: Usd.Stage) -> None:
    sun = UsdLux.DistantLight.Define(stage, _ROOT.AppendChild("Sun"))
    sun.CreateIntensityAttr(2500.0)
    sun.CreateAngleAttr(1.0)
    sun.AddRotateXYZOp().Set(Gf.Vec3f(30, 0, 35))
    sky = UsdLux.DomeLight.Define(stage, _ROOT.AppendChild("Sky"))
    sky.CreateIntensityAttr(600.0)
    sky.CreateColorAttr(Gf.Vec3f(0.75, 0.85, 1.0))


def _add_camera(stage: Usd.Stage, framing: Framing, followed: Episode, offsets: np.ndarray) -> None:
    view = framing.view("follow", offsets)
    targets = framing.track(tamed(followed.poses), offsets, followed.frame_time)
    elevations = framing.elevations(view, targets, followed.frame_time)
    azimuth, level, rise = math.radians(view.azimuth), np.cos(np.radians(elevations)), np.sin(np.radians(elevations))
    ahead = np.column_stack([level * math.cos(azimuth), level * math.sin(azimuth), rise])
    camera = UsdGeom.Camera.Define(stage, _ROOT.AppendChild("Camera"))
    camera.CreateHorizontalApertureAttr(_APERTURE[0])
    camera.CreateVerticalApertureAttr(_APERTURE[1])
    camera.CreateFocalLengthAttr(_APERTURE[1] / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2)))
    camera.CreateClippingRangeAttr(Gf.Vec2f(0.02 * view.distance, 200 * view.distance))
    _animate(camera.AddTranslateOp(), Gf.Vec3d, targets - view.distance * ahead)
    _animate(camera.AddRotateXYZOp(), Gf.Vec3f, np.array([(90 + each, 0, view.azimuth - 90) for each in elevations]))
