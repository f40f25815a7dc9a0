# The figures are from Table 3 of the ATD paper.
base: ../../base/test_denoise_grey.yml
name: atd_u_denoise_grey_50
datasets:
  test_Set12: {sigma_test: 50, paper: {psnr: 28.09}}
  test_BSD68: {sigma_test: 50, paper: {psnr: 26.54}}
  test_Urban100: {sigma_test: 50, paper: {psnr: 28.81}}
path:
  pretrain_network_g: experiments/atd_u_denoise_grey_50_stage3/models/net_g_latest.pth
