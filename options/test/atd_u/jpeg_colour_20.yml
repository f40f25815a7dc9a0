# Compare with the colour half of Table 4 of the ATD paper.
base: ../../base/test_jpeg_colour.yml
name: atd_u_jpeg_colour_20
datasets:
  test_LIVE1: {quality_factor: 20}
  test_Urban100: {quality_factor: 20}
path:
  pretrain_network_g: experiments/atd_u_jpeg_colour_20_stage3/models/net_g_latest.pth
