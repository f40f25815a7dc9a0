# The figure is from Table 4 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_ratio_0.125
datasets:
  test_SIDD: {paper: {psnr: 39.28, ssim: ~}}
network_g: {inner_ratio: 0.125}
path:
  pretrain_network_g: experiments/akdt_ratio_0.125/models/net_g_latest.pth
