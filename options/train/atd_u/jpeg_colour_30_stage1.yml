base: jpeg_colour_10_stage1.yml
name: atd_u_jpeg_colour_30_stage1
datasets:
  train: {quality_factor: 30}
  val: {quality_factor: 30}
