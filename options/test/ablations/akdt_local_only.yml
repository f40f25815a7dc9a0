# The figure is from Table 3 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_local_only
datasets:
  test_SIDD: {paper: {psnr: 39.47, ssim: ~}}
network_g: {global_dilations: []}
path:
  pretrain_network_g: experiments/akdt_local_only/models/net_g_latest.pth
