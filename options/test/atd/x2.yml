# The figures are from Table 2 of the ATD paper.
base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_x2
datasets:
  test_Set5: {paper: {psnr: 38.61, ssim: 0.9630}}
  test_Set14: {paper: {psnr: 34.77, ssim: 0.9271}}
  test_BSD100: {paper: {psnr: 32.63, ssim: 0.9054}}
  test_Urban100: {paper: {psnr: 34.49, ssim: 0.9470}}
  test_Manga109: {paper: {psnr: 40.33, ssim: 0.9808}}
network_g: {type: ATD, preset: atd}
path:
  pretrain_network_g: experiments/atd_x2_stage2/models/net_g_latest.pth
