base: ../../base/test_denoise_colour.yml
name: atd_u_tpami_denoise_colour_50
datasets:
  test_Kodak24: {sigma_test: 50}
  test_Urban100: {sigma_test: 50}
network_g:
  preset: atd_u_tpami
path:
  pretrain_network_g: experiments/pretrained_models/tpami/203_ATD_U_denoising_color_sigma50.pth
val:
  use_image: false  # Its authors score the unrounded output.
