# The bundled `sr-x4`. The paper's figures are those of the full-size ATD, from its Table 2.
base: [../../train/bundled/sr_x4.yml, ../../base/test.yml, ../../base/x4.yml]
datasets:
  train: ~
  val: ~
  test_Set5: {name: Set5, type: BicubicDataset, dataroot_gt: datasets/Set5/HR, paper: {psnr: 33.07}}
  test_Set14: {name: Set14, type: BicubicDataset, dataroot_gt: datasets/Set14/HR, paper: {psnr: 29.20}}
path:
  pretrain_network_g: sr-x4
  strict_load_g: true
