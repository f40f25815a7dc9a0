# The figures are from Table 1 of the ATD paper.
base: [../../base/test.yml, ../../base/x4.yml]
name: atd_adaptive
datasets:
  test_Urban100:
    name: Urban100
    type: BicubicDataset
    dataroot_gt: datasets/Urban100/HR
    paper: {psnr: 26.77, ssim: 0.8051, note: "for a re-scaled ATD-light, whose size the paper does not give"}
network_g: {type: ATD, preset: atd_light}
path:
  pretrain_network_g: experiments/atd_adaptive/models/net_g_latest.pth
