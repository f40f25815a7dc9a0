# The figures are from Table 1 of the ATD paper.
base: atd_adaptive.yml
name: atd_no_refinement
datasets:
  test_Urban100: {paper: {psnr: 26.72, ssim: 0.8044}}
network_g: {dictionary: per_layer}
path:
  pretrain_network_g: experiments/atd_no_refinement/models/net_g_latest.pth
