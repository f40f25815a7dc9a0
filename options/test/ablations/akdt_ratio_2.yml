# The figure is from Table 4 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_ratio_2
datasets:
  test_SIDD: {paper: {psnr: 38.63, ssim: ~}}
network_g: {inner_ratio: 2}
path:
  pretrain_network_g: experiments/akdt_ratio_2/models/net_g_latest.pth
