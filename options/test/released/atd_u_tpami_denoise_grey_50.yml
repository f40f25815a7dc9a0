base: ../../base/test_denoise_grey.yml
name: atd_u_tpami_denoise_grey_50
datasets:
  test_Set12: {sigma_test: 50}
  test_BSD68: {sigma_test: 50}
  test_Urban100: {sigma_test: 50}
network_g:
  preset: atd_u_tpami
path:
  pretrain_network_g: experiments/pretrained_models/tpami/303_ATD_U_denoising_gray_sigma50.pth
val:
  use_image: false  # Its authors score the unrounded output.
