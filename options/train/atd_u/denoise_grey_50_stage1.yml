base: denoise_grey_15_stage1.yml
name: atd_u_denoise_grey_50_stage1
datasets:
  train: {sigma_range: 50}
  val: {sigma_test: 50}
