# The figures are from Table 2 of the ATD paper.
base: [../../base/test_sr.yml, ../../base/x4.yml]
name: atd_light_x4
datasets:
  test_Set5: {paper: {psnr: 32.50, ssim: 0.8988}}
  test_Set14: {paper: {psnr: 28.86, ssim: 0.7884}}
  test_BSD100: {paper: {psnr: 27.76, ssim: 0.7431}}
  test_Urban100: {paper: {psnr: 26.89, ssim: 0.8097}}
  test_Manga109: {paper: {psnr: 31.29, ssim: 0.9184}}
network_g: {type: ATD, preset: atd_light}
path:
  pretrain_network_g: experiments/atd_light_x4/models/net_g_latest.pth
