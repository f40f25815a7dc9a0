# The figure is from Table 5 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_guided_ffn
datasets:
  test_SIDD: {paper: {psnr: 36.46, ssim: ~}}
network_g: {attention: plain, gate: false}
path:
  pretrain_network_g: experiments/akdt_guided_ffn/models/net_g_latest.pth
