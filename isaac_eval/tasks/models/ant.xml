<mujoco model="ant">
  <!-- At twice this step the light legs gain energy. The implicit integrator cures that, but it loses track of momentum,
       and PPO learns to fly by spinning. Looking for islands only costs time. -->
  <option timestep="0.00415">
    <flag island="disable"/>
  </option>

  <default>
    <!-- PhysX slows a joint as it nears its limit. A stiff MuJoCo limit would let it pass, then throw it back. -->
    <joint armature="0.01" damping="0.1" solreflimit="0.0083 1.3" solimplimit="0.7 0.7 0.001"/>
    <!-- The robot touches the ground and never itself. -->
    <geom type="capsule" size="0.08" density="5" contype="1" conaffinity="0" solref="0.0083 1.5" rgba="0.95 0.55 0.15 1"/>
    <motor gear="15"/>
  </default>

  <worldbody>
    <geom name="ground" type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <body name="torso" pos="0 0 0.44">
      <freejoint/>
      <geom type="sphere" size="0.25" rgba="0.2 0.45 0.75 1"/>

      <geom fromto="0 0 0 0.2 0.2 0" rgba="0.2 0.45 0.75 1"/>
      <body name="front_left_thigh" pos="0.2 0.2 0">
        <joint name="front_left_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 0.2 0.2 0"/>
        <body name="front_left_foot" pos="0.2 0.2 0">
          <joint name="front_left_ankle" axis="-1 1 0" range="30 100"/>
          <geom fromto="0 0 0 0.4 0.4 0"/>
          <site name="front_left_foot" pos="0.2 0.2 0" euler="0 0 -45"/>
        </body>
      </body>

      <geom fromto="0 0 0 -0.2 0.2 0" rgba="0.2 0.45 0.75 1"/>
      <body name="back_left_thigh" pos="-0.2 0.2 0">
        <joint name="back_left_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 -0.2 0.2 0"/>
        <body name="back_left_foot" pos="-0.2 0.2 0">
          <joint name="back_left_ankle" axis="1 1 0" range="-100 -30"/>
          <geom fromto="0 0 0 -0.4 0.4 0"/>
          <site name="back_left_foot" pos="-0.2 0.2 0" euler="0 0 45"/>
        </body>
      </body>

      <geom fromto="0 0 0 -0.2 -0.2 0" rgba="0.2 0.45 0.75 1"/>
      <body name="back_right_thigh" pos="-0.2 -0.2 0">
        <joint name="back_right_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 -0.2 -0.2 0"/>
        <body name="back_right_foot" pos="-0.2 -0.2 0">
          <joint name="back_right_ankle" axis="-1 1 0" range="-100 -30"/>
          <geom fromto="0 0 0 -0.4 -0.4 0"/>
          <site name="back_right_foot" pos="-0.2 -0.2 0" euler="0 0 -45"/>
        </body>
      </body>

      <geom fromto="0 0 0 0.2 -0.2 0" rgba="0.2 0.45 0.75 1"/>
      <body name="front_right_thigh" pos="0.2 -0.2 0">
        <joint name="front_right_hip" axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 0.2 -0.2 0"/>
        <body name="front_right_foot" pos="0.2 -0.2 0">
          <joint name="front_right_ankle" axis="1 1 0" range="30 100"/>
          <geom fromto="0 0 0 0.4 -0.4 0"/>
          <site name="front_right_foot" pos="0.2 -0.2 0" euler="0 0 45"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor joint="front_left_hip"/>
    <motor joint="front_left_ankle"/>
    <motor joint="back_left_hip"/>
    <motor joint="back_left_ankle"/>
    <motor joint="back_right_hip"/>
    <motor joint="back_right_ankle"/>
    <motor joint="front_right_hip"/>
    <motor joint="front_right_ankle"/>
  </actuator>

  <!-- On the principal axes of each foot, as PhysX orders them: y runs along it. -->
  <custom>
    <tuple name="reaction_sensors">
      <element objtype="site" objname="front_left_foot"/>
      <element objtype="site" objname="back_left_foot"/>
      <element objtype="site" objname="back_right_foot"/>
      <element objtype="site" objname="front_right_foot"/>
    </tuple>
  </custom>
</mujoco>
