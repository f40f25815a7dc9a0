base: jpeg_grey_10_stage1.yml
name: atd_u_jpeg_grey_20_stage1
datasets:
  train: {quality_factor: 20}
  val: {quality_factor: 20}
