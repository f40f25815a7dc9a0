# The figures are from Table 4 of the ATD paper.
base: ../../base/test_jpeg_grey.yml
name: atd_u_jpeg_grey_10
datasets:
  test_Classic5: {quality_factor: 10, paper: {psnr: 30.38}}
  test_LIVE1: {quality_factor: 10, paper: {psnr: 29.94}}
  test_Urban100: {quality_factor: 10, paper: {psnr: 31.12}}
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_10_stage3/models/net_g_latest.pth
