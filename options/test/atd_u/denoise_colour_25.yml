# The figures are from Table 5 of the ATD paper.
base: ../../base/test_denoise_colour.yml
name: atd_u_denoise_colour_25
datasets:
  test_Kodak24: {sigma_test: 25, paper: {psnr: 32.99}}
  test_Urban100: {sigma_test: 25, paper: {psnr: 33.25}}
path:
  pretrain_network_g: experiments/atd_u_denoise_colour_25_stage3/models/net_g_latest.pth
