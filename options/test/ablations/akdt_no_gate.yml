# The figure is from Table 5 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_no_gate
datasets:
  test_SIDD: {paper: {psnr: 39.59, ssim: ~}}
network_g: {gate: false}
path:
  pretrain_network_g: experiments/akdt_no_gate/models/net_g_latest.pth
