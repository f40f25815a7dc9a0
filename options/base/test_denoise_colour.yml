# ATD-U's benchmarks for colour Gaussian denoising. Each recipe sets the level.
base: test.yml
datasets:
  test_Kodak24: {name: Kodak24, type: GaussianNoiseDataset, dataroot_gt: datasets/Kodak24}
  test_Urban100: {name: Urban100, type: GaussianNoiseDataset, dataroot_gt: datasets/Urban100/HR}
network_g:
  type: ATDUNet
  preset: atd_u
