# The figures are from Table 2 of the ATD paper.
base: [../../base/test_sr.yml, ../../base/x4.yml]
name: atd_x4
datasets:
  test_Set5: {paper: {psnr: 33.07, ssim: 0.9061}}
  test_Set14: {paper: {psnr: 29.20, ssim: 0.7979}}
  test_BSD100: {paper: {psnr: 28.01, ssim: 0.7518}}
  test_Urban100: {paper: {psnr: 27.98, ssim: 0.8374}}
  test_Manga109: {paper: {psnr: 32.49, ssim: 0.9292}}
network_g: {type: ATD, preset: atd}
path:
  pretrain_network_g: experiments/atd_x4_stage2/models/net_g_latest.pth
