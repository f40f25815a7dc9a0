# The figures are from Table 5 of the ATD paper.
base: ../../base/test_denoise_colour.yml
name: atd_u_denoise_colour_50
datasets:
  test_Kodak24: {sigma_test: 50, paper: {psnr: 29.93}}
  test_Urban100: {sigma_test: 50, paper: {psnr: 30.45}}
path:
  pretrain_network_g: experiments/atd_u_denoise_colour_50_stage3/models/net_g_latest.pth
