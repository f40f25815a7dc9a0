base: [../../base/test.yml, ../../base/x2.yml]
name: tiny_atd_x2
datasets:
  test_Set5: {name: Set5, type: BicubicDataset, dataroot_gt: datasets/Set5/HR}
network_g: {type: ATD, preset: atd_tiny, upscale: 2}
path:
  pretrain_network_g: experiments/tiny_atd_x2/models/net_g_latest.pth
