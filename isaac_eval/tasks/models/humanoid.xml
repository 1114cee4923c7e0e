<!-- Proportions, joint ranges and gears follow the figures of IsaacGymEnvs' Humanoid. -->
<mujoco model="humanoid">
  <option timestep="0.0083">
    <flag island="disable"/>
  </option>

  <default>
    <joint solreflimit="0.0166 1"/>
    <!-- The body slides on itself without friction, and grips the ground. -->
    <geom type="capsule" condim="1" solref="0.0166 1.5" rgba="0.95 0.55 0.15 1"/>
    <default class="strong">
      <joint damping="5" stiffness="10" armature="0.01"/>
    </default>
    <default class="light">
      <joint damping="1" stiffness="2" armature="0.006"/>
    </default>
  </default>

  <worldbody>
    <geom name="ground" type="plane" size="0 0 1" condim="3"/>
    <body name="torso" pos="0 0 1.34">
      <freejoint/>
      <geom type="sphere" size="0.09" pos="0 0 0.19"/>
      <geom size="0.07" fromto="0 -0.07 0 0 0.07 0" rgba="0.2 0.45 0.75 1"/>
      <geom size="0.06" fromto="-0.01 -0.06 -0.12 -0.01 0.06 -0.12" rgba="0.2 0.45 0.75 1"/>

      <body name="waist" pos="-0.01 0 -0.26">
        <joint name="waist_z" class="strong" pos="0 0 0.065" axis="0 0 1" range="-45 45" stiffness="20" armature="0.02"/>
        <joint name="waist_y" class="strong" pos="0 0 0.065" axis="0 1 0" range="-75 30" stiffness="20"/>
        <geom size="0.06" fromto="0 -0.06 0 0 0.06 0" rgba="0.2 0.45 0.75 1"/>
        <body name="pelvis" pos="0 0 -0.165">
          <joint name="waist_x" class="strong" pos="0 0 0.1" axis="1 0 0" range="-35 35"/>
          <geom size="0.09" fromto="-0.02 -0.07 0 -0.02 0.07 0" rgba="0.2 0.45 0.75 1"/>

          <body name="right_thigh" pos="0 -0.1 -0.04">
            <joint name="right_hip_x" class="strong" axis="1 0 0" range="-45 15"/>
            <joint name="right_hip_z" class="strong" axis="0 0 1" range="-60 35"/>
            <joint name="right_hip_y" class="strong" axis="0 1 0" range="-120 45" stiffness="20"/>
            <geom size="0.06" fromto="0 0 0 0 0.01 -0.34"/>
            <body name="right_shin" pos="0 0.01 -0.403">
              <joint name="right_knee" pos="0 0 0.02" axis="0 -1 0" range="-160 2" damping="0.1" stiffness="5" armature="0.007"/>
              <geom size="0.049" fromto="0 0 0 0 0 -0.3"/>
              <body name="right_foot" pos="0 0 -0.39">
                <joint name="right_ankle_y" class="light" pos="0 0 0.08" axis="0 1 0" range="-50 50"/>
                <joint name="right_ankle_x" class="light" pos="0 0 0.08" axis="1 0 0.5" range="-50 50"/>
                <geom size="0.027" fromto="-0.07 -0.02 0 0.14 -0.04 0"/>
                <geom size="0.027" fromto="-0.07 0 0 0.14 0.02 0"/>
                <site name="right_foot" pos="0.035 -0.01 0"/>
              </body>
            </body>
          </body>

          <body name="left_thigh" pos="0 0.1 -0.04">
            <joint name="left_hip_x" class="strong" axis="-1 0 0" range="-45 15"/>
            <joint name="left_hip_z" class="strong" axis="0 0 -1" range="-60 35"/>
            <joint name="left_hip_y" class="strong" axis="0 1 0" range="-120 45" stiffness="20"/>
            <geom size="0.06" fromto="0 0 0 0 -0.01 -0.34"/>
            <body name="left_shin" pos="0 -0.01 -0.403">
              <joint name="left_knee" pos="0 0 0.02" axis="0 -1 0" range="-160 2" damping="0.1" stiffness="5" armature="0.007"/>
              <geom size="0.049" fromto="0 0 0 0 0 -0.3"/>
              <body name="left_foot" pos="0 0 -0.39">
                <joint name="left_ankle_y" class="light" pos="0 0 0.08" axis="0 1 0" range="-50 50"/>
                <joint name="left_ankle_x" class="light" pos="0 0 0.08" axis="1 0 0.5" range="-50 50"/>
                <geom size="0.027" fromto="-0.07 0.02 0 0.14 0.04 0"/>
                <geom size="0.027" fromto="-0.07 0 0 0.14 -0.02 0"/>
                <site name="left_foot" pos="0.035 0.01 0"/>
              </body>
            </body>
          </body>
        </body>
      </body>

      <body name="right_upper_arm" pos="0 -0.17 0.06">
        <joint name="right_shoulder_1" class="strong" axis="2 1 1" range="-90 70"/>
        <joint name="right_shoulder_2" class="strong" axis="0 -1 1" range="-90 70"/>
        <geom size="0.04" fromto="0 0 0 0.16 -0.16 -0.16"/>
        <body name="right_forearm" pos="0.18 -0.18 -0.18">
          <joint name="right_elbow" class="light" axis="0 -1 1" range="-90 50"/>
          <geom size="0.031" fromto="0.01 0.01 0.01 0.17 0.17 0.17"/>
          <geom type="sphere" size="0.04" pos="0.18 0.18 0.18"/>
        </body>
      </body>

      <body name="left_upper_arm" pos="0 0.17 0.06">
        <joint name="left_shoulder_1" class="strong" axis="-2 1 -1" range="-90 70"/>
        <joint name="left_shoulder_2" class="strong" axis="0 -1 -1" range="-90 70"/>
        <geom size="0.04" fromto="0 0 0 0.16 0.16 -0.16"/>
        <body name="left_forearm" pos="0.18 0.18 -0.18">
          <joint name="left_elbow" class="light" axis="0 -1 -1" range="-90 50"/>
          <geom size="0.031" fromto="0.01 -0.01 0.01 0.17 -0.17 0.17"/>
          <geom type="sphere" size="0.04" pos="0.18 -0.18 0.18"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor joint="waist_z" gear="67.5"/>
    <motor joint="waist_y" gear="67.5"/>
    <motor joint="waist_x" gear="67.5"/>
    <motor joint="right_hip_x" gear="45"/>
    <motor joint="right_hip_z" gear="45"/>
    <motor joint="right_hip_y" gear="135"/>
    <motor joint="right_knee" gear="90"/>
    <motor joint="right_ankle_y" gear="22.5"/>
    <motor joint="right_ankle_x" gear="22.5"/>
    <motor joint="left_hip_x" gear="45"/>
    <motor joint="left_hip_z" gear="45"/>
    <motor joint="left_hip_y" gear="135"/>
    <motor joint="left_knee" gear="90"/>
    <motor joint="left_ankle_y" gear="22.5"/>
    <motor joint="left_ankle_x" gear="22.5"/>
    <motor joint="right_shoulder_1" gear="67.5"/>
    <motor joint="right_shoulder_2" gear="67.5"/>
    <motor joint="right_elbow" gear="45"/>
    <motor joint="left_shoulder_1" gear="67.5"/>
    <motor joint="left_shoulder_2" gear="67.5"/>
    <motor joint="left_elbow" gear="45"/>
  </actuator>

  <custom>
    <tuple name="reaction_sensors">
      <element objtype="site" objname="right_foot"/>
      <element objtype="site" objname="left_foot"/>
    </tuple>
  </custom>
</mujoco>
