<robot name="slider">
  <link name="rail">
    <visual><geometry><box size="1.2 0.04 0.04"/></geometry></visual>
  </link>
  <link name="cart">
    <visual><geometry><mesh filename="package://slider/wedge.obj" scale="0.1 0.1 0.2"/></geometry></visual>
  </link>
  <link name="flag">
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
  </link>
  <joint name="slide" type="prismatic"><parent link="rail"/><child link="cart"/></joint>
  <joint name="mast" type="fixed"><parent link="cart"/><child link="flag"/><origin xyz="0 0 0.3"/></joint>
</robot>
