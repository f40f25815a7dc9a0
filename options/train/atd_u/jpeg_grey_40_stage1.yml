base: jpeg_grey_10_stage1.yml
name: atd_u_jpeg_grey_40_stage1
datasets:
  train: {quality_factor: 40}
  val: {quality_factor: 40}
