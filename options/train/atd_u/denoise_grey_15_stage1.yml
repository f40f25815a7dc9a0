base: ../../base/atd_u_stage1.yml
name: atd_u_denoise_grey_15_stage1
datasets:
  train: {type: GaussianNoiseDataset, sigma_range: 15}
  val: {name: Set12, type: GaussianNoiseDataset, dataroot_gt: datasets/Set12, sigma_test: 15}
network_g:
  in_chans: 1
