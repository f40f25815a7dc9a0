base: denoise_grey_15_stage1.yml
name: atd_u_denoise_grey_25_stage1
datasets:
  train: {sigma_range: 25}
  val: {sigma_test: 25}
