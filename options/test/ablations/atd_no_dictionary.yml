# The figures are from Table 1 of the ATD paper.
base: atd_adaptive.yml
name: atd_no_dictionary
datasets:
  test_Urban100: {paper: {psnr: 26.67, ssim: 0.8038}}
network_g: {dictionary: none}
path:
  pretrain_network_g: experiments/atd_no_dictionary/models/net_g_latest.pth
