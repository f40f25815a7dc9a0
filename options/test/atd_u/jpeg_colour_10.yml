# Compare with the colour half of Table 4 of the ATD paper.
base: ../../base/test_jpeg_colour.yml
name: atd_u_jpeg_colour_10
datasets:
  test_LIVE1: {quality_factor: 10}
  test_Urban100: {quality_factor: 10}
path:
  pretrain_network_g: experiments/atd_u_jpeg_colour_10_stage3/models/net_g_latest.pth
