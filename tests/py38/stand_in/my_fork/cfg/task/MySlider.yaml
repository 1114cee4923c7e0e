defaults:
  - Slider
  - _self_

name: MySlider
env:
  episodeLength: 20
