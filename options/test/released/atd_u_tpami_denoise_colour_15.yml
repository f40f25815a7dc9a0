base: ../../base/test_denoise_colour.yml
name: atd_u_tpami_denoise_colour_15
datasets:
  test_Kodak24: {sigma_test: 15}
  test_Urban100: {sigma_test: 15}
network_g:
  preset: atd_u_tpami
path:
  pretrain_network_g: experiments/pretrained_models/tpami/201_ATD_U_denoising_color_sigma15.pth
val:
  use_image: false  # Its authors score the unrounded output.
