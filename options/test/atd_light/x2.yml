# The figures are from Table 2 of the ATD paper.
base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_light_x2
datasets:
  test_Set5: {paper: {psnr: 38.27, ssim: 0.9615}}
  test_Set14: {paper: {psnr: 34.05, ssim: 0.9218}}
  test_BSD100: {paper: {psnr: 32.38, ssim: 0.9022}}
  test_Urban100: {paper: {psnr: 33.22, ssim: 0.9380}}
  test_Manga109: {paper: {psnr: 39.35, ssim: 0.9781}}
network_g: {type: ATD, preset: atd_light}
path:
  pretrain_network_g: experiments/atd_light_x2/models/net_g_latest.pth
