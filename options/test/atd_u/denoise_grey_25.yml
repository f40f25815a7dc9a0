# The figures are from Table 3 of the ATD paper.
base: ../../base/test_denoise_grey.yml
name: atd_u_denoise_grey_25
datasets:
  test_Set12: {sigma_test: 25, paper: {psnr: 31.16}}
  test_BSD68: {sigma_test: 25, paper: {psnr: 29.51}}
  test_Urban100: {sigma_test: 25, paper: {psnr: 31.83}}
path:
  pretrain_network_g: experiments/atd_u_denoise_grey_25_stage3/models/net_g_latest.pth
