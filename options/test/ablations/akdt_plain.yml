# The figure is from Table 5 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_plain
datasets:
  test_SIDD: {paper: {psnr: 35.29, ssim: ~}}
network_g: {attention: plain, ffn: plain, gate: false}
path:
  pretrain_network_g: experiments/akdt_plain/models/net_g_latest.pth
