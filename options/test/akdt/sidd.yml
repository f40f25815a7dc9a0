# The figures are from Table 2 of the AKDT paper.
base: ../../base/test.yml
name: akdt_sidd
datasets:
  test_SIDD:
    name: SIDD
    type: PairedDataset
    dataroot_gt: datasets/SIDD_val/gt.lmdb
    dataroot_lq: datasets/SIDD_val/lq.lmdb
    paper: {psnr: 39.70, ssim: 0.961}
network_g: {type: AKDT, preset: akdt}
path:
  pretrain_network_g: experiments/akdt_sidd/models/net_g_latest.pth
val:
  metrics:
    ssim: {volumetric: true}  # As MATLAB scores SIDD.
