# ATD-U's benchmarks for grey Gaussian denoising. Each recipe sets the level.
base: test.yml
datasets:
  test_Set12: {name: Set12, type: GaussianNoiseDataset, dataroot_gt: datasets/Set12}
  test_BSD68: {name: BSD68, type: GaussianNoiseDataset, dataroot_gt: datasets/BSD68}
  test_Urban100: {name: Urban100, type: GaussianNoiseDataset, dataroot_gt: datasets/Urban100/HR}
network_g:
  type: ATDUNet
  preset: atd_u
  in_chans: 1
