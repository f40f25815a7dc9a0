# The figures are from Table 4 of the ATD paper.
base: ../../base/test_jpeg_grey.yml
name: atd_u_jpeg_grey_30
datasets:
  test_Classic5: {quality_factor: 30, paper: {psnr: 33.80}}
  test_LIVE1: {quality_factor: 30, paper: {psnr: 33.72}}
  test_Urban100: {quality_factor: 30, paper: {psnr: 34.85}}
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_30_stage3/models/net_g_latest.pth
