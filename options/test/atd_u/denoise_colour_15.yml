# The figures are from Table 5 of the ATD paper.
base: ../../base/test_denoise_colour.yml
name: atd_u_denoise_colour_15
datasets:
  test_Kodak24: {sigma_test: 15, paper: {psnr: 35.38}}
  test_Urban100: {sigma_test: 15, paper: {psnr: 35.36}}
path:
  pretrain_network_g: experiments/atd_u_denoise_colour_15_stage3/models/net_g_latest.pth
