base: ../../base/test.yml
name: tiny_akdt
scale: 1
datasets:
  test_CBSD68: {name: CBSD68, type: GaussianNoiseDataset, dataroot_gt: datasets/CBSD68, sigma_test: 25}
network_g: {type: AKDT, preset: akdt_tiny}
path:
  pretrain_network_g: experiments/tiny_akdt/models/net_g_latest.pth
