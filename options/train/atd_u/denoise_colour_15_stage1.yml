base: ../../base/atd_u_stage1.yml
name: atd_u_denoise_colour_15_stage1
datasets:
  train: {type: GaussianNoiseDataset, sigma_range: 15}
  val: {name: Kodak24, type: GaussianNoiseDataset, dataroot_gt: datasets/Kodak24, sigma_test: 15}
