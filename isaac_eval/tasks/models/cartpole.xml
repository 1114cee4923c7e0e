<mujoco model="cartpole">
  <option timestep="0.0083">
    <flag contact="disable"/>
  </option>

  <worldbody>
    <geom name="rail" type="box" pos="0 0 2" size="0.015 4 0.015" rgba="0.6 0.62 0.66 1"/>
    <body name="cart" pos="0 0 2">
      <joint name="slider" type="slide" axis="0 1 0" range="-4 4"/>
      <geom type="box" size="0.1 0.125 0.1" mass="1" rgba="0.2 0.45 0.75 1"/>
      <body name="pole" pos="0.12 0 0">
        <joint name="hinge" axis="1 0 0"/>
        <!-- Policies from PhysX expect the rod's inertia about the hinge (0.084 + 0.47^2) at its centre. -->
        <inertial pos="0 0 0.47" mass="1" diaginertia="0.3045 0.3044 0.0004"/>
        <geom type="box" pos="0 0 0.47" size="0.02 0.03 0.5" rgba="0.95 0.55 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor joint="slider"/>
  </actuator>
</mujoco>
