# AKDT's benchmarks for Gaussian noise. Each recipe sets the level and the figures.
base: test.yml
datasets:
  test_CBSD68:
    name: CBSD68
    type: GaussianNoiseDataset
    dataroot_gt: datasets/CBSD68
    paper: &paper
      note: its authors convert both images to grey first, which reads higher than RGB PSNR
  test_McMaster:
    name: McMaster
    type: GaussianNoiseDataset
    dataroot_gt: datasets/McMaster
    paper: *paper
  test_Urban100:
    name: Urban100
    type: GaussianNoiseDataset
    dataroot_gt: datasets/Urban100/HR
    paper: *paper
network_g: {type: AKDT, preset: akdt}
path:
  pretrain_network_g: experiments/akdt_gaussian/models/net_g_latest.pth
