"""The API's enumerations. `gymapi` also has each member under its own name."""

from __future__ import annotations

import string
from enum import IntEnum

SimType = IntEnum("SimType", "SIM_PHYSX SIM_FLEX", start=0)
UpAxis = IntEnum("UpAxis", "UP_AXIS_Y UP_AXIS_Z", start=0)
DofDriveMode = IntEnum("DofDriveMode", "DOF_MODE_NONE DOF_MODE_POS DOF_MODE_VEL DOF_MODE_EFFORT", start=0)
DofType = IntEnum("DofType", "DOF_INVALID DOF_ROTATION DOF_TRANSLATION", start=0)
JointType = IntEnum(
    "JointType",
    "JOINT_INVALID JOINT_FIXED JOINT_REVOLUTE JOINT_PRISMATIC JOINT_BALL JOINT_PLANAR JOINT_FLOATING",
    start=0,
)
IndexDomain = IntEnum("IndexDomain", "DOMAIN_ACTOR DOMAIN_ENV DOMAIN_SIM", start=0)
CoordinateSpace = IntEnum("CoordinateSpace", "ENV_SPACE LOCAL_SPACE GLOBAL_SPACE", start=0)
ContactCollection = IntEnum("ContactCollection", "CC_NEVER CC_LAST_SUBSTEP CC_ALL_SUBSTEPS", start=0)
MeshType = IntEnum("MeshType", "MESH_NONE MESH_COLLISION MESH_VISUAL MESH_VISUAL_AND_COLLISION", start=0)
MeshNormalMode = IntEnum("MeshNormalMode", "FROM_ASSET COMPUTE_PER_VERTEX COMPUTE_PER_FACE", start=0)
ImageType = IntEnum("ImageType", "IMAGE_COLOR IMAGE_DEPTH IMAGE_SEGMENTATION IMAGE_OPTICAL_FLOW", start=0)
CameraFollowMode = IntEnum("CameraFollowMode", "FOLLOW_POSITION FOLLOW_TRANSFORM", start=0)

_KEYS = (
    *string.ascii_uppercase,
    *string.digits,
    *(f"F{index}" for index in range(1, 13)),
    *(f"NUMPAD_{key}" for key in (*string.digits, "ADD", "DEL", "DIVIDE", "ENTER", "EQUAL", "MULTIPLY", "SUBTRACT")),
    *(f"{side}_{key}" for side in ("LEFT", "RIGHT") for key in ("ALT", "BRACKET", "CONTROL", "SHIFT", "SUPER")),
    *("UP", "DOWN", "LEFT", "RIGHT", "HOME", "END", "PAGE_UP", "PAGE_DOWN", "INSERT", "DEL", "BACKSPACE"),
    *("SPACE", "TAB", "ENTER", "ESCAPE", "MENU", "PAUSE", "PRINT_SCREEN", "CAPS_LOCK", "NUM_LOCK", "SCROLL_LOCK"),
    *("APOSTROPHE", "BACKSLASH", "COMMA", "EQUAL", "GRAVE_ACCENT", "MINUS", "PERIOD", "SEMICOLON", "SLASH"),
)
_MOUSE = (
    *(f"{button}_BUTTON" for button in ("LEFT", "RIGHT", "MIDDLE", "FORWARD", "BACK")),
    *(f"{motion}_{way}" for motion in ("SCROLL", "MOVE") for way in ("RIGHT", "LEFT", "UP", "DOWN")),
)
KeyboardInput = IntEnum("KeyboardInput", [f"KEY_{key}" for key in _KEYS])  # type: ignore[misc]
MouseInput = IntEnum("MouseInput", [f"MOUSE_{each}" for each in _MOUSE])  # type: ignore[misc]

ENUMS = (
    *(SimType, UpAxis, DofDriveMode, DofType, JointType, IndexDomain, CoordinateSpace, ContactCollection),
    *(MeshType, MeshNormalMode, ImageType, CameraFollowMode, KeyboardInput, MouseInput),
)

INVALID_HANDLE = -1
STATE_NONE, STATE_POS, STATE_VEL, STATE_ALL = range(4)
RIGID_BODY_NONE, RIGID_BODY_DISABLE_GRAVITY, RIGID_BODY_DISABLE_SIMULATION = range(3)
RIGID_BODY_ENABLE_GYROSCOPIC_FORCES = 4
AXIS_NONE, AXIS_X, AXIS_Y, AXIS_Z, AXIS_TWIST, AXIS_SWING_1, AXIS_SWING_2 = 0, 1, 2, 4, 8, 16, 32
AXIS_TRANSLATION, AXIS_ROTATION, AXIS_ALL = 7, 56, 63
DEFAULT_VIEWER_WIDTH, DEFAULT_VIEWER_HEIGHT = 1600, 900
