base: ../../base/test_jpeg_grey.yml
name: atd_u_tpami_jpeg_grey_30
datasets:
  test_Classic5: {quality_factor: 30}
  test_LIVE1: {quality_factor: 30}
  test_Urban100: {quality_factor: 30}
network_g:
  preset: atd_u_tpami
path:
  pretrain_network_g: experiments/pretrained_models/tpami/403_ATD_U_jpegcar_gray_q30.pth
val:
  use_image: false  # Its authors score the unrounded output.
