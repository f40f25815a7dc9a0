base: jpeg_colour_10_stage1.yml
name: atd_u_jpeg_colour_40_stage1
datasets:
  train: {quality_factor: 40}
  val: {quality_factor: 40}
