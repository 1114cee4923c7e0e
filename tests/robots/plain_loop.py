"""The quadruped's task for one robot, written the slow and obvious way, with torques worked out in Python."""

import mujoco
import numpy as np

from tests.robots import files, quadruped, runs

STEP, SUBSTEPS, LIMIT = 0.005, 4, 5.0
SATURATION, TOP_SPEED = 7.0, 12.0
POSE = np.array([files.pose_of(name) for name in quadruped.ISAACLAB_ORDER])


def plain_model(motor, payload=0.0):
    """By MuJoCo's own importer."""
    free = '<link name="world"/>' + quadruped.joint("base", "world", "0 0 0").replace("fixed", "floating")
    spec = mujoco.MjSpec.from_string(quadruped.urdf().replace("</robot>", f"{free}</robot>"))
    spec.option.timestep, spec.option.cone, spec.option.impratio = STEP, mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    for geom in spec.geoms:
        geom.solref, geom.conaffinity = (2 * STEP, 1), 0
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), solref=(2 * STEP, 1))
    for name in quadruped.ISAACLAB_ORDER:
        spec.joint(name).armature, spec.joint(name).solref_limit = runs.ARMATURE, (2 * STEP, 1)
        actuator = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if motor == "implicit":
            actuator.set_to_position(kp=runs.STIFFNESS, kv=runs.DAMPING)
            actuator.forcelimited, actuator.forcerange = True, (-LIMIT, LIMIT)
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model = spec.compile()
    base = model.body("base")
    base.inertia *= 1 + payload / base.mass
    base.mass += payload
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


class PlainRobot:
    """`delay` is in physics steps."""

    def __init__(self, qpos, qvel, command, motor, delay=0, payload=0.0):
        self.model = plain_model(motor, payload)
        self.data, self.motor, self.delay, self.command = mujoco.MjData(self.model), motor, delay, command
        self.data.qpos[:], self.data.qvel[:] = qpos, qvel
        self.action, self.sent, self.figures = np.zeros(12), [], []

    def joints(self, field):
        return np.array([getattr(self.data.joint(name), field)[0] for name in quadruped.ISAACLAB_ORDER])

    def terms(self):
        posed = mujoco.MjData(self.model)
        posed.qpos[:], posed.qvel[:] = self.data.qpos, self.data.qvel
        mujoco.mj_forward(self.model, posed)
        velocity, to_base = np.empty(6), posed.body("base").xmat.reshape(3, 3).T
        mujoco.mj_objectVelocity(self.model, posed, mujoco.mjtObj.mjOBJ_BODY, 1, velocity, 0)  # at the centre of mass
        body = [to_base @ velocity[3:], to_base @ velocity[:3], to_base @ [0, 0, -1], self.command]
        return [*body, self.joints("qpos") - POSE, self.joints("qvel"), self.action]

    def limits(self, share=1.0):
        if self.motor != "dc":
            return -share * LIMIT, share * LIMIT
        speed = self.joints("qvel") / TOP_SPEED
        return np.clip([SATURATION * (-share - speed), SATURATION * (share - speed)], -share * LIMIT, share * LIMIT)

    def step(self, action):
        """Returns the reward."""
        self.action = action
        for _ in range(SUBSTEPS):
            self.sent.append(POSE + runs.ACTION_SCALE * action)
            target = self.sent[max(0, len(self.sent) - 1 - self.delay)]
            wanted = runs.STIFFNESS * (target - self.joints("qpos")) - runs.DAMPING * self.joints("qvel")
            torque = np.clip(wanted, *self.limits())
            is_at_limit = wanted != np.clip(wanted, *self.limits(share=0.999))
            self.data.ctrl[:] = target if self.motor == "implicit" else torque
            mujoco.mj_step(self.model, self.data)
        linear, angular = self.terms()[:2]
        error, yaw_error = np.linalg.norm(linear[:2] - self.command[:2]), abs(angular[2] - self.command[2])
        power, speed = np.abs(torque * self.joints("qvel")).sum(), np.linalg.norm(self.data.qvel[:2])
        self.figures.append((np.exp(-(error**2) / 0.25), error, yaw_error, power, speed, is_at_limit.mean()))
        return STEP * SUBSTEPS * (np.exp(-(error**2) / 0.25) + 0.5 * np.exp(-(yaw_error**2) / 0.25))

    def metrics(self):
        tracking, error, yaw_error, power, speed, saturation = np.mean(self.figures, axis=0)
        seconds, weight = len(self.figures) * STEP * SUBSTEPS, self.model.body_mass.sum() * 9.81
        return {
            "tracking": tracking,
            "idle_tracking": np.exp(-(self.command[:2] ** 2).sum() / 0.25),
            "velocity_error": error,
            "yaw_rate_error": yaw_error,
            "cost_of_transport": power * seconds / (weight * max(0.1, speed * seconds)),
            "torque_saturation": saturation,
        }
