# The figures are from Table 4 of the ATD paper.
base: ../../base/test_jpeg_grey.yml
name: atd_u_jpeg_grey_40
datasets:
  test_Classic5: {quality_factor: 40, paper: {psnr: 34.59}}
  test_LIVE1: {quality_factor: 40, paper: {psnr: 34.70}}
  test_Urban100: {quality_factor: 40, paper: {psnr: 35.73}}
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_40_stage3/models/net_g_latest.pth
