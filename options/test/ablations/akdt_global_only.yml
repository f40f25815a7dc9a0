# The figure is from Table 3 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_global_only
datasets:
  test_SIDD: {paper: {psnr: 39.32, ssim: ~}}
network_g: {local_dilations: []}
path:
  pretrain_network_g: experiments/akdt_global_only/models/net_g_latest.pth
