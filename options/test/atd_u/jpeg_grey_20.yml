# The figures are from Table 4 of the ATD paper.
base: ../../base/test_jpeg_grey.yml
name: atd_u_jpeg_grey_20
datasets:
  test_Classic5: {quality_factor: 20, paper: {psnr: 32.60}}
  test_LIVE1: {quality_factor: 20, paper: {psnr: 32.31}}
  test_Urban100: {quality_factor: 20, paper: {psnr: 33.52}}
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_20_stage3/models/net_g_latest.pth
