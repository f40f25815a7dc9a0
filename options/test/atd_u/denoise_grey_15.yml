# The figures are from Table 3 of the ATD paper.
base: ../../base/test_denoise_grey.yml
name: atd_u_denoise_grey_15
datasets:
  test_Set12: {sigma_test: 15, paper: {psnr: 33.47}}
  test_BSD68: {sigma_test: 15, paper: {psnr: 31.97}}
  test_Urban100: {sigma_test: 15, paper: {psnr: 34.05}}
path:
  pretrain_network_g: experiments/atd_u_denoise_grey_15_stage3/models/net_g_latest.pth
