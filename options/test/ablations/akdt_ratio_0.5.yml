# The figure is from Table 4 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_ratio_0.5
datasets:
  test_SIDD: {paper: {psnr: 39.67, ssim: ~}}
network_g: {inner_ratio: 0.5}
path:
  pretrain_network_g: experiments/akdt_ratio_0.5/models/net_g_latest.pth
