defaults:
  - SliderPPO
