# The figure is from Table 5 of the AKDT paper.
base: ../akdt/sidd.yml
name: akdt_guided_attention
datasets:
  test_SIDD: {paper: {psnr: 37.48, ssim: ~}}
network_g: {ffn: plain, gate: false}
path:
  pretrain_network_g: experiments/akdt_guided_attention/models/net_g_latest.pth
